// The kernels of the reduce-then-map plan. A scan goes once over a box of rows and columns: it
// maps the values by some rounds, may store them, and may fold each row for the next round.
//
// A vector holds either neighbouring columns of one row, or one column of neighbouring rows. Both
// kinds of kernel fold in the same order, so the layout does not change the bits:
//
// 1. Column c belongs to strand c % strands. Each strand takes its values four at a time, folds
//    those in pairs, and folds the outcome into its own total.
// 2. The strands' totals are folded in pairs.
// 3. A long row is cut into segments, whose totals are folded in turn, sums with compensation.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "jit/kernel.hpp"
#include "ops/core/reduce_map/round.hpp"

namespace tilefold::impl::reduce_map {

// How the values of a box lie in memory. The strides count elements.
struct Grid {
  int64_t row = 0;
  int64_t column = 0;
  Type type = Type::f32;
};

// What the lanes of a vector hold. That axis must be contiguous wherever a scan reads or writes.
enum class LaneAxis { columns, rows };

struct ScanSpec {
  LaneAxis lane_axis{};
  int64_t rows = 1;
  int64_t columns = 1;
  int strands = 1;  // With columns in the lanes, there must be one for each lane.

  // The floats from one statistic or total of the rows to the next. Each round, segment and strand
  // has room for kMostReductions of them.
  int64_t pitch = 1;

  std::span<const Round> maps{};
  const Round* reduces = nullptr;
  bool scales = false;  // These two follow the maps, with a value for each column.
  bool shifts = false;
  Grid from{};
  std::optional<Grid> to{};
  std::array<std::optional<Grid>, 2> prefetched{};  // Boxes that later scans will need.
};

struct ScanArguments {
  const void* from;
  void* to;
  std::array<const void*, 2> prefetched;
  const float* statistics;  // Those of the first map.
  float* totals;
  float* strand_totals;  // Room for the kernel's own use.
  const void* scales;
  const void* shifts;
};

using ScanKernel = jit::Kernel<ScanArguments>;

ScanKernel generate_scan(const Target& target, const ScanSpec& spec);

struct StatisticArguments {
  const float* totals;
  float* statistics;
};

using StatisticKernel = jit::Kernel<StatisticArguments>;

// The kernel turns the totals of each row's segments into the statistics of the last of `rounds`.
// Those of the other rounds lie before them.
StatisticKernel generate_statistic(const Target& target, std::span<const Round> rounds,
                                   int64_t rows, int64_t segments, int64_t pitch);

}  // namespace tilefold::impl::reduce_map
