// Joins the weights of neighbouring input channels into the words that narrow products take.
#pragma once

#include "jit/kernel.hpp"

namespace tilefold::impl {

// From [tap][input][width], in f32 for bf16 and else in s32, to [tap][word][width].
struct Interleaving {
  Product product;
  int64_t taps;
  int64_t inputs;
  int64_t in_word;  // Inputs. Parts of words that get none are 0.
  int64_t words;    // No more than `inputs`, so that it may work in place.
  int64_t width;    // Whole vectors.
};

struct InterleaveArguments {
  const float* from;
  float* to;
};

using Interleave = jit::Kernel<InterleaveArguments>;

Interleave generate_interleave(const Target& target, const Interleaving& shape);

}  // namespace tilefold::impl
