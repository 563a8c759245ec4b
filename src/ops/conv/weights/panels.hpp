// Cuts the output channels into panels, each of which one kernel call computes, and says in which
// words the kernels take their operands. The cut does not depend on the image, so one copy of the
// weights serves direct convolution at any size.
#pragma once

#include "ops/conv/kinds/kind.hpp"

namespace tilefold::impl::conv {

struct Panel {
  Range outputs;
  Range inputs;
  int64_t width = 0;   // The outputs, rounded up to whole vectors if they are in the lanes.
  int64_t column = 0;  // The sum of the widths of all panels before it.
};

struct Panels {
  Panels(const Problem& problem, const Cpu& cpu);

  int64_t count() const { return per_run * (channels / run); }
  Panel operator[](int64_t index) const;
  int64_t width_of(int64_t outputs) const {
    return kind->has_inputs_in_lanes ? outputs : round_up(outputs, lanes);
  }
  int64_t widest() const { return width_of(size); }
  int64_t total_width() const { return run_width() * (channels / run); }
  int64_t run_width() const {
    return (per_run - 1) * widest() + width_of(run - (per_run - 1) * size);
  }

  // Whether each vector of results starts at a multiple of the lanes.
  bool is_aligned() const {
    return kind->has_one_group_in_lanes() && (run == channels || run % lanes == 0);
  }

  // Gives the words that hold this many inputs, of one pixel or of one tap's weights.
  int64_t words_of(int64_t inputs) const { return in_word == 1 ? inputs : group_words; }

  // Gives the words in the sum of one output, with the room for any extra rows.
  int64_t depth(const Problem& problem) const {
    return depth(volume(problem.along_axes(&Axis::taps)));
  }
  int64_t depth(int64_t taps) const { return taps * group_words + list_rows() + extra_rows; }

  // Gives the rows that the list of extra rows takes, which has 64-bit entries.
  int64_t list_rows() const { return extra_rows > 0 ? ceil_div(2 * (extra_rows + 1), lanes) : 0; }

  // These give the words in a row of a panel's weights, and the place of one word among them all.
  int64_t word_row(int64_t width) const { return kind->stores_vectors_apart ? lanes : width; }
  int64_t word_at(int64_t width, int64_t depth, int64_t word, int64_t output) const {
    const int64_t row = word_row(width);
    return (output / row * depth + word) * row + output % row;
  }

  // Takes this product, with as many inputs in each word as it multiplies.
  void fill_words(Product new_product);

  // Gives the same cut for Winograd, which multiplies on vectors: in f32, or int8 in s16.
  Panels for_winograd() const;

  int64_t tile_pixels(const Cpu& cpu) const { return kind->tile_pixels(*this, cpu); }

  const KernelKind* kind;
  int64_t channels;
  int64_t group_inputs;
  int64_t group_outputs;
  int64_t lanes;
  int64_t row_taps;  // The most taps along the width in one phase.

  // A run is the channels that are cut on their own: those of a group, or all if panels span
  // groups. It has `per_run` panels of `size` channels, of which the last may have fewer.
  int64_t run;
  int64_t size = 1;
  int64_t per_run = 1;

  Product product = Product::f32;
  int64_t in_word = 1;                 // The input channels in a word.
  int64_t group_words = group_inputs;  // The words for all of a group's inputs.
  int64_t step = lanes;                // A sum may be cut only after a multiple of so many words.
  int64_t extra_rows = 0;              // The most that splitting pairs may add to a panel.

  // The kernel takes a row of taps in one step. That fixes the order of a bf16 sum, so every plan
  // stages such rows whole.
  bool joins_taps = false;

  bool converts_input = false;  // The kernel reads an input of any type.

  // Bytes are multiplied as they are stored, so the input's zero point is in the sums. Padding must
  // then hold it too, and the sums start from a value that takes it out again. Extra rows
  // also need the padding written out.
  bool compensates = false;
};

}  // namespace tilefold::impl::conv
