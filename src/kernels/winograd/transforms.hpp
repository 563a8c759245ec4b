// Generates Winograd's transforms of tiles, by a matrix along each of three axes, with channels
// in the lanes. Transformed data has one plane for each position in the tile, in row-major order.
#pragma once

#include "base/word.hpp"
#include "jit/kernel.hpp"
#include "kernels/common/epilogue.hpp"
#include "kernels/winograd/multiplier.hpp"

namespace tilefold::impl {

using Matrices = std::array<Matrix, 3>;  // Depth, height and width.

struct ForwardArguments {
  // A pointer for each pixel, in the order [width][depth][height]. Padding points to zeros, so no
  // tile is a special case and no stride is built into the kernel.
  const void* const* pixels;
  int64_t tiles;                      // They are neighbours along the width.
  void* planes;                       // They are written in whole vectors.
  const void* zero_points = nullptr;  // There is one for each channel.

  // A transform that measures adds up the squares of each channel's transformed values, multiplies
  // that by the channel's weight, and adds it to its lane of the tile's one vector.
  float* energies = nullptr;
  const float* channel_weights = nullptr;
};

using ForwardTransform = jit::Kernel<ForwardArguments>;

struct TransformShape {
  Matrices matrices;
  int64_t plane_stride = 0;  // In floats.
  int64_t read_ahead = 0;    // It prefetches what it will read so many elements further on.
  bool adds_pixels = false;  // It adds the pixels up into one more plane, after the others.
  Type type = Type::f32;     // The type that it reads. Integers give planes of s16.
  bool has_zero_points = false;
  bool measures = false;
  Arithmetic arithmetic = Arithmetic::fused;
  int64_t scale = 1;  // An inverse transform of integers divides by this.

  // If this is not 0, the tile is really one line, on which its rows start so many pixels apart. So
  // they overlap in the input. A line of weights ends after `folded_taps`.
  int64_t fold = 0;
  int64_t folded_taps = 0;

  Type plane_type() const { return is_integer(type) ? Type::s16 : Type::f32; }

  // With more, two lines of each plane would crowd the rest out of L1.
  bool has_few_planes() const {
    int64_t planes = 1;
    for (const Matrix& matrix : matrices)
      planes *= std::max(std::ssize(matrix), std::ssize(matrix[0]));
    return planes <= 100;
  }
};

// The distances from one tile to the next.
struct TileSteps {
  int64_t columns;
  int64_t plane_floats;
  int64_t energy_bytes;
};

// Transforms inputs, or the outputs' gradient.
ForwardTransform generate_forward_transform(const Target& target, const TransformShape& shape,
                                            const TileSteps& steps, int64_t channels);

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
    float all;
    float least;  // The sum of each lane's least in any pixel, so that no pixel has less.
  };

  float products;  // The energy of all positions in the transformed domain.
  Outputs sums;
  Outputs results;  // These include the bias, which may cancel most of a sum.
};

struct InverseArguments {
  const Word* planes;
  float* sums;  // In the order [tile][sheet][row][column][vector], with room for whole tiles.
  float* bias;  // If it measures with one, it leaves it here, laid out as one pixel's sums.
  void* const* tensors;  // The epilogue's, from which it reads the bias and prefetches.
  int64_t tiles;         // They are neighbours along the width.
  int64_t sheets;        // Fewer than the tile has, at the image's edges.
  int64_t rows;
  TileEnergies* energies;  // It writes one for each tile, unless the sums are integers.
};

using InverseTransform = jit::Kernel<InverseArguments>;

// Computes the first `columns` of each row, and leaves them for the epilogue to finish. `channels`
// is a few vectors at most. Integer sums may wrap around, if the results times the even part of the
// scale do not.
InverseTransform generate_inverse_transform(const Target& target, const TransformShape& shape,
                                            const TileSteps& steps, int channels, int columns,
                                            const Epilogue& epilogue, bool has_bias);

}  // namespace tilefold::impl
