// A tap row is the taps along the width that one entry of a kernel's table stands for. A kernel
// knows which of them fall on padding, and leaves those out: each register tile that meets some has
// its own code.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "base/arithmetic.hpp"
#include "jit/builder.hpp"

namespace tilefold::impl {

// Its distances are in columns of the input, counted from the first output's first tap.
struct TapRow {
  struct Reader {
    int64_t output;
    int64_t tap;
  };

  int64_t count = 1;
  int64_t stride = 1;  // From output to output.
  int64_t dilation = 1;
  Range inside{0, kHuge};  // The rest is padding.

  int64_t column(int64_t output, int64_t tap) const { return output * stride + tap * dilation; }

  // Gives those of a tile's outputs whose tap is inside, counted from the tile's start.
  Range outputs_inside(Range tile, int64_t tap) const;
  bool has_any_inside(Range tile) const;

  // Gives, for each column that these taps read, the outputs and taps that read it. All count from
  // the start of their range.
  std::map<int64_t, std::vector<Reader>> readers(Range tile, Range taps) const;

  bool operator==(const TapRow&) const = default;
};

// Records loops over tiles that split the outputs evenly: 14 by 6 is 5 + 5 + 4. Neighbours that
// meet the same padding, or none, share a loop, and `body` gets the first of them.
void for_each_tile(jit::Builder& k, int64_t outputs, int64_t widest, const TapRow& row,
                   const std::function<void(Range)>& body);

}  // namespace tilefold::impl
