// Staging's copies: rows of pixels, each with all its channels, from one layout to another.
#pragma once

#include <cstdint>
#include <vector>

#include "jit/kernel.hpp"

namespace tilefold::impl {

// In floats.
struct RunStrides {
  int64_t pixel = 0;
  int64_t channel = 1;
  int64_t row = 0;
};

struct CopyArguments {
  const float* from;
  float* to;
  int64_t count;  // Of steps along a row.
  int64_t rows = 1;

  // One more step, moved by `shift` pixels so that it ends with the row, if `tail` is 1.
  int64_t tail = 0;
  int64_t shift = 0;
};

class Copier {
 public:
  // Runs of `usual_pixels` or more are the fastest.
  Copier(const Target& target, int64_t channels, RunStrides from, RunStrides to,
         int64_t usual_pixels);

  void operator()(const float* from, float* to, int64_t pixels, int64_t rows = 1) const;

 private:
  struct Step {
    int64_t pixels;
    jit::Kernel<CopyArguments> kernel;
  };

  int64_t channels_;
  RunStrides from_;
  RunStrides to_;
  std::vector<Step> steps_;  // Widest first. None where memcpy does the job.
};

}  // namespace tilefold::impl
