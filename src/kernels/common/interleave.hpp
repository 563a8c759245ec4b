// Joins values into the words that narrow products take: the weights of neighbouring input
// channels, or for a weight gradient two pixels.
#pragma once

#include "base/word.hpp"
#include "jit/kernel.hpp"

namespace tilefold::impl {

// The source is [tap][input][width], in f32 for bf16 and else in s32. The result is [width /
// row][tap][word][row].
struct Interleaving {
  Product product;
  int64_t taps;
  int64_t inputs;
  int64_t in_word;  // The inputs in a word. Parts of words that get none are 0.
  int64_t words;
  int64_t width;  // It is whole vectors.
  int64_t row;    // It is the width, or one vector.
};

struct InterleaveArguments {
  const Word* from;
  Word* to;
};

using Interleave = jit::Kernel<InterleaveArguments>;

Interleave generate_interleave(const Target& target, const Interleaving& shape);

struct PairArguments {
  const void* const* pixels;  // Two for each pair.
  int64_t pairs;
  Word* to;  // A row for each pair, written in whole vectors.
};

using PairPixels = jit::Kernel<PairArguments>;

// The pixels are bf16, or f32 that bf16 can hold.
PairPixels generate_pair_pixels(const Target& target, int64_t channels, Type type,
                                int64_t row_words);

}  // namespace tilefold::impl
