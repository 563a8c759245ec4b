// Turns a descriptor's windows into the library's options. A descriptor may have negative padding,
// which the library lacks, so the input is cropped instead, or a transposed output is padded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "cli/ops/core/problem.hpp"
#include "tilefold/tilefold.hpp"

namespace tilefold::cli {

/// A shape's axes as the library's options take them.
struct WindowOptions {
  explicit WindowOptions(const ConvShape& shape);

  Shape kernel;
  Shape stride;
  Shape dilation;
  Shape before;
  Shape after;
  Shape output_padding;
};

/// The part of a problem's input that the library is given.
class CroppedInput {
 public:
  explicit CroppedInput(const Problem& problem);

  /// The part, without data.
  const ConstTensor& layout() const { return layout_; }
  /// The part, within the memory of the whole input.
  Tensor of(std::byte* whole) const;
  /// Zeroes what was cropped off, as a data gradient must.
  void zero_the_rest(std::byte* whole) const;

 private:
  ConstTensor layout_;
  int64_t offset_ = 0;                               // The bytes before the part.
  std::vector<std::pair<int64_t, Format>> margins_;  // What was cropped off, with offsets.
};

}  // namespace tilefold::cli
