// The library has no negative padding. Where a descriptor has that, the input is cropped instead,
// or a transposed output is padded.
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

  /// Has no data.
  const ConstTensor& layout() const { return layout_; }
  Tensor of(std::byte* whole) const;
  void zero_the_rest(std::byte* whole) const;

 private:
  ConstTensor layout_;
  int64_t offset_ = 0;                               // In bytes.
  std::vector<std::pair<int64_t, Format>> margins_;  // Each with its offset.
};

}  // namespace tilefold::cli
