// A tuning says how fast a CPU is: its caches, its habits, and the constants of the cost model. It
// sways which plan is chosen, but every plan is right on any CPU that has the plan's target.
#pragma once

#include <cstdint>

namespace tilefold::impl {

// The constants of the convolution's cost model, which tools/fit fits to timings. They are in
// cycles, unless they say otherwise. The defaults suit Intel's server cores.
struct Costs {
  // Memory.
  double l3_bandwidth = 7;        // The bytes that one core streams in a cycle.
  double memory_bandwidth = 4.7;  // Likewise.
  double l3_share = 1.0 / 6;      // The part of L3 that other cores leave to this one.
  double l2_miss_slope = 0.8;     // How fast misses grow once a working set passes l2_share.
  double l2_share = 0.5;          // The part of L2 that a working set can fill without misses.
  double unhidden_share = 0.35;   // The part of a wait that the hardware's own prefetching leaves.
  double scattered_line = 40;     // To fetch a line that nothing has prefetched.
  double input_wait = 0.02;  // The part of the wait for a GEMM's input that its work does not hide.
  double weight_wait = 0.02;  // The same for its weights.

  // Overheads.
  double call = 80;     // To call a kernel.
  double task = 800;    // To start a task.
  double wake = 3000;   // To hand work to other threads and wait for them.
  double posting = 50;  // What each of those threads adds to that.

  // Copies, for each vector.
  double staging = 3;
  double transposing = 6;
  double packing = 5;

  // Direct kernels.
  double gemm_tile = 20;            // To start and end a register tile.
  double weight_stall = 1.0 / 128;  // For each byte of a GEMM's weights, even when prefetched.
  double straddling = 0.08;         // The time added, as a share, if vectors straddle cache lines.
  double window_miss = 0.1;         // The same for each miss of L1 in a window's FMA.
  double adding_lanes = 10;         // To add up the lanes of the dot kernel's sums for a pixel.
  double matrix_product = 12;
  double matrix_load = 7;
  double matrix_store = 24;
  double matrix_epilogue = 3;  // For each vector of results.

  // Winograd's transforms.
  double transform_call = 40;
  double transform_point = 0.375;  // For each vector, and each point of the tile along an axis.
  double transform_wait = 0.85;    // The part of the wait for a miss that a transform cannot hide.
  double weight_point = 0.1875;    // As transform_point, for the weights, which have fewer inputs.
  double resuming = 4;  // The steps of a GEMM that it costs to load and store its sums once more.
  double inverse_call = 40;  // As transform_call, for a tile's outputs in one panel.
  double gather = 2;         // To gather one pixel of a narrow term.
  double stretch = 60;       // To start on a stretch of one channel of a planar tensor.

  // The weight gradient.
  double adding_sums = 2;  // To add a vector of sums to those in L2.
  double from_l1 = 0.9;    // The part of a GEMM's time that is left if its operands are in L1.
};

struct Tuning {
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  int64_t l3_bytes = 8 << 20;

  // The cycles for which a vector occupies a unit. Zen 4 works on 512 bits in two halves.
  int vector_cycles = 1;

  // The FMAs that a core starts in that time, and about as many loads.
  int issue_rate = 2;

  // The cycles for each vector in a loop that loads as many as it multiplies, as one that skips
  // zeros does. The default errs towards the dense GEMM.
  double load_cycles = 0.7;

  // Intel's vectors take twice as long for a Product::bf16 as for its two FMAs.
  bool avoids_bf16 = false;

  // On Ice Lake, a GEMM tile that reads a vector of weights again for each pixel is a fifth slower
  // than one with a pixel less, which has a register for each.
  bool avoids_rereading = false;

  // On Zen 3, no FMA starts in a cycle in which a vector is stored, but two multiplications and two
  // additions do.
  bool stores_stall_fmas = false;

  // Winograd's GEMMs prefetch what its transforms will need from memory.
  bool prefetches_for_transforms = false;

  // Zen 3 gets several streams from memory faster than one, and Zen 5 slower.
  bool prefers_several_streams = false;

  // Whether the hardware brings a GEMM's weights from L2 in time. A tile of short vectors reads
  // few.
  bool follows_weights = false;

  Costs costs{};
};

}  // namespace tilefold::impl
