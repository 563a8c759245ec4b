// A word is 32 bits of a kernel's operand. A Product says what it holds: one f32, two bf16, two s16
// or four bytes. Packed weights, staged inputs and Winograd's planes are arrays of words.
#pragma once

#include <cstdint>

namespace tilefold::impl {

// It has no arithmetic, so nothing can take it for a number by mistake.
enum class Word : uint32_t {};

// These are for words that are known to be f32.
inline Word* as_words(float* floats) { return reinterpret_cast<Word*>(floats); }
inline float* as_floats(Word* words) { return reinterpret_cast<float*>(words); }

}  // namespace tilefold::impl
