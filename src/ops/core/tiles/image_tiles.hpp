// Cuts an image of outputs into register tiles, and records a kernel's loops over a box of them.
// Points and boxes here count tiles along the height and the width.
#pragma once

#include <functional>

#include "jit/kernel.hpp"
#include "kernels/common/epilogue.hpp"
#include "ops/core/strides.hpp"
#include "ops/core/tiles/axis_tiles.hpp"

namespace tilefold::impl {

struct TileArguments {
  AxisTiles::Counts rows{};
  AxisTiles::Counts columns{};
  const void* input = nullptr;     // Where the first tile's first output finds its first tap.
  void* const* tensors = nullptr;  // The epilogue's, at that output.
  const void* factors = nullptr;   // What the kernel combines the input with, such as weights.
  int64_t factor_step = 0;         // Their bytes from tap to tap, if the kernel does not know them.
  int64_t channels = 0;            // Likewise.
  int64_t first_channel = 0;       // Its number in the tensors.

  // The kernel counts its tiles here, which leaves the registers to a long epilogue.
  int64_t row = 0;
  int64_t column = 0;
};

using TileKernel = jit::Kernel<TileArguments>;

class ImageTiles {
 public:
  using Run = AxisTiles::Run;

  // A tile has so many positions along the height and the width.
  ImageTiles(const std::array<Axis, kAxes>& axes, int64_t rows, int64_t columns)
      : axes_(axes), rows_(axes[kHeight], rows), columns_(axes[kWidth], columns) {}

  // Whether a window lies within one image, and is small enough to unroll.
  static bool suits(const std::array<Axis, kAxes>& axes);

  // Whether the tiles have few enough forms for a kernel.
  bool is_regular() const;

  const AxisTiles& rows() const { return rows_; }
  const AxisTiles& columns() const { return columns_; }
  Point counts() const;

  // Gives a block of about this many tiles: whole rows if they fit, then whole images, and so on.
  Point block_of(int64_t tiles) const;

  Box outputs_of(Box tiles) const;
  Point first_input(const Point& tile) const;
  Point first_output(Point tile) const;
  TileArguments arguments_for(const Box& tiles) const {
    return {rows_.counts_of(tiles[kHeight]), columns_.counts_of(tiles[kWidth])};
  }

  // Records the loops, in which `body` gets a tile's runs along the height and the width.
  void for_each(jit::Builder& k, const std::function<void(const Run&, const Run&)>& body) const;

  // These are for `body`. The first gives the tile's first input in the tensor that a field of the
  // arguments points to, and the second moves a pointer to the tile's first output.
  jit::Int input(jit::Builder& k, size_t field, const Strides& strides) const;
  jit::Int output(jit::Builder& k, jit::Int pointer, const Strides& strides) const;
  TilePlace place(jit::Builder& k) const;

 private:
  std::array<Axis, kAxes> axes_;
  AxisTiles rows_;
  AxisTiles columns_;
};

}  // namespace tilefold::impl
