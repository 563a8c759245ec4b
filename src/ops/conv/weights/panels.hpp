// How output channels are cut into panels, each of which one kernel call computes. The cut depends
// on the weights' shape alone, so one copy of the weights serves direct convolution on any image.
#pragma once

#include "base/cpu.hpp"

#include "ops/conv/problem.hpp"

namespace tilefold::impl::conv {

enum class Reduction {
  gemm,    // A panel lies within a group.
  window,  // A panel is several whole groups, which are too narrow to fill a vector.
  dot,     // A panel is a whole group, which has few outputs and many inputs.
};

struct Panel {
  Range outputs;
  Range inputs;
  int64_t width = 0;   // The outputs, rounded up to whole vectors if they are in the lanes.
  int64_t column = 0;  // The widths of all panels before it.
};

struct Panels {
  Panels(const Problem& problem, const Target& target);

  int64_t count() const { return per_run * (channels / run); }
  Panel operator[](int64_t index) const;
  int64_t width_of(int64_t outputs) const {
    return reduction == Reduction::dot ? outputs : round_up(outputs, lanes);
  }
  int64_t widest() const { return width_of(size); }
  int64_t total_width() const { return run_width() * (channels / run); }
  int64_t run_width() const {
    return (per_run - 1) * widest() + width_of(run - (per_run - 1) * size);
  }

  // Whether each vector of results starts at a multiple of the lanes.
  bool is_aligned() const {
    return reduction == Reduction::gemm && (run == channels || run % lanes == 0);
  }

  // The words that a kernel reads, of an input pixel or a tap's weights, for this many inputs.
  int64_t words_of(int64_t inputs) const { return in_word == 1 ? inputs : group_words; }
  int64_t depth(const Problem& problem) const {
    return volume(problem.along_axes(&Axis::taps)) * group_words;
  }

  // A panel's words are [depth][width]. For matrices they are [vector][depth][lane], so that each
  // matrix is one stretch of memory.
  int64_t word_row(int64_t width) const { return uses_matrices ? lanes : width; }
  int64_t word_at(int64_t width, int64_t depth, int64_t word, int64_t output) const {
    const int64_t row = word_row(width);
    return (output / row * depth + word) * row + output % row;
  }

  // The same cut for Winograd, which multiplies in f32, or int8 in s16.
  Panels for_winograd() const;

  // The most pixels that its kernel sums at once.
  int64_t tile_pixels(const Target& target) const;

  Reduction reduction;
  int64_t channels;
  int64_t group_inputs;
  int64_t group_outputs;
  int64_t lanes;
  int64_t run;   // Each run of this many channels is cut on its own...
  int64_t size;  // ...every this many.
  int64_t per_run;
  int64_t row_taps;  // The most along the width in one phase.

  Product product;
  bool uses_matrices;
  int64_t in_word;  // Input channels.
  int64_t group_words;

  // Matrices take a row of taps with few inputs in one step. That fixes the order of a bf16 sum, so
  // every plan stages such rows whole.
  bool joins_taps;
  int64_t step;  // The words that matrices take at once.

  bool converts_input;  // Its kernel reads any type.

  // Bytes are multiplied as they are stored, so the input's zero point is in the sums. Padding must
  // then hold it too, and the sums start from a value that takes it out again.
  bool compensates;
};

}  // namespace tilefold::impl::conv
