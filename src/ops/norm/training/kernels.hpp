// The kernels of a group norm for training. They read x and the output's gradient g, and a table
// with a plane for each coefficient. With u = (x - center) * gain, they compute
//
//   forward    u + offset
//   backward   u * slope + offset + g * factor
//   sums       g and g * u, each added up over the pixels
#pragma once

#include "jit/kernel.hpp"
#include "ops/core/call.hpp"

namespace tilefold::impl::norm {

enum : int { kTableCenter, kTableGain, kTableOffset, kTableSlope, kTableFactor, kTablePlanes };

// How a kernel finds a tensor's values.
struct Stream {
  Type type = Type::f32;
  int64_t pitch = 0;  // The elements from one pixel to the next.
};

struct Streams {
  Stream x;
  Stream grad;
  Stream result;
  int64_t plane = 0;  // The floats from one plane of the table, or of the sums, to the next.
};

struct PieceArguments {
  const void* x;
  const void* grad;
  void* result;
  const float* table;
  int64_t steps;  // There are so many steps of kPieceStep pixels, and then `rest` pixels.
  int64_t rest;
};

constexpr int kPieceStep = 4;

using PieceKernel = jit::Kernel<PieceArguments>;

// These take pixels of so many contiguous channels. The second adds to two planes at `result`.
PieceKernel generate_map_of_pixels(const Target& target, Pass pass, const Streams& streams,
                                   int64_t channels);
PieceKernel generate_gradient_sums(const Target& target, const Streams& streams, int64_t channels);

// This takes so many contiguous pixels of one channel, and ignores `steps` and `rest`.
PieceKernel generate_map_of_channel(const Target& target, Pass pass, const Streams& streams,
                                    int64_t pixels);

}  // namespace tilefold::impl::norm
