// Generates Winograd's transforms of one tile, by a matrix along each of three axes, with channels
// in the lanes. Transformed data has one plane for each position in the tile, in row-major order.
#pragma once

#include "base/word.hpp"
#include "jit/kernel.hpp"
#include "kernels/common/epilogue.hpp"
#include "kernels/winograd/matrices.hpp"

namespace tilefold::impl {

using Matrices = std::array<Matrix, 3>;  // Depth, height and width.

struct ForwardArguments {
  // A pointer for each pixel, in the order [width][depth][height]. Padding points to zeros, so no
  // tile is a special case and no stride is built into the kernel.
  const void* const* pixels;
  void* planes;                       // They are written in whole vectors.
  const void* zero_points = nullptr;  // There is one for each channel.

  // A transform that measures adds up the squares of each channel's transformed values, multiplies
  // that by the channel's weight, and adds it to its lane of this one vector.
  float* energies = nullptr;
  const float* channel_weights = nullptr;
};

using ForwardTransform = jit::Kernel<ForwardArguments>;

struct TransformShape {
  Matrices matrices;
  int64_t plane_stride = 0;  // In floats.
  int64_t next_tile = 0;     // The elements to the next tile, for prefetching.
  bool adds_pixels = false;  // It adds the pixels up into one more plane, after the others.
  Type type = Type::f32;     // The type that it reads. Integers give planes of s16.
  bool has_zero_points = false;
  bool measures = false;
  int64_t scale = 1;  // An inverse transform of integers divides by this.

  // If this is not 0, the tile is really one line, on which its rows start so many pixels apart. So
  // they overlap in the input. A line of weights ends after `folded_taps`.
  int64_t fold = 0;
  int64_t folded_taps = 0;

  Type plane_type() const { return is_integer(type) ? Type::s16 : Type::f32; }
};

// Transforms inputs, or the outputs' gradient.
ForwardTransform generate_forward_transform(const Target& target, const TransformShape& shape,
                                            int64_t channels);

struct PlaneArguments {
  const void* from;
  void* to;
};

using PlaneTransform = jit::Kernel<PlaneArguments>;

using PlaneStrides = std::array<int64_t, 3>;  // In floats.

// Transforms planes of `floats`, which are whole vectors, into others. It takes weights to their
// transformed form, and the gradient of that back to theirs.
PlaneTransform generate_plane_transform(const Target& target, const TransformShape& shape,
                                        const PlaneStrides& from, const PlaneStrides& to,
                                        int64_t floats);

// Sums of squares over a tile's channels, from which the accuracy of its outputs is judged.
struct TileEnergies {
  struct Outputs {
    float all = 0;
    float least = 0;  // The energy of each channel's smallest output, so that no pixel has less.
  };

  float products = 0;  // The energy of all positions in the transformed domain.
  Outputs sums;
  Outputs results;  // These include the bias, which may cancel most of a sum.
};

struct InverseArguments {
  const Word* planes;
  float* sums;  // In the order [sheet][row][column][vector], with room for a whole tile.
  float* bias;  // If it measures with one, it leaves it here, laid out as one pixel's sums.
  void* const* tensors;  // The epilogue's, from which it reads the bias and prefetches.
  int64_t sheets;        // Fewer than the tile has, at the image's edges.
  int64_t rows;
  TileEnergies energies{};  // It writes them, unless the sums are integers.
};

using InverseTransform = jit::Kernel<InverseArguments>;

// Computes the first `columns` of each row, and leaves them for the epilogue to finish. `channels`
// is a few vectors at most. Integer sums may wrap around, if the results times the even part of the
// scale do not.
InverseTransform generate_inverse_transform(const Target& target, const TransformShape& shape,
                                            int channels, int columns, const Epilogue& epilogue,
                                            bool has_bias);

}  // namespace tilefold::impl
