#include "ops/matmul/blocking.hpp"

#include <algorithm>

#include "kernels/reduce/gemm.hpp"

namespace tilefold::impl::matmul {
namespace {

// Fewer multiplications of vectors than this do not pay for a task, or for waking a thread.
constexpr int64_t kTaskSteps = 32 << 10;

// Gives the size, in whole units, of the fewest equal blocks that are no larger than `most`.
int64_t block_of_units(int64_t total, int64_t unit, int64_t most) {
  return std::min(total, even_block(ceil_div(total, unit), most / unit) * unit);
}

int64_t steps_of(int64_t rows, int64_t depth, int64_t columns, const Target& target) {
  constexpr int64_t kOverhead =
      16;  // Packing costs as much as some rows, and storing as some depth.
  return capped_product(capped_product(rows + kOverhead, depth + kOverhead),
                        ceil_div(columns, target.lanes));
}

bool suits_epilogue(const Problem& problem) {
  return problem.results[0].column == 1 &&
         std::ranges::all_of(problem.results, [](const Matrices& one) {
           return one.column == 0 || one.column == 1;
         });
}

}  // namespace

Blocking::Blocking(const Problem& problem, int most_workers, const Cpu& cpu) {
  constexpr int64_t kLongSum = 1024;
  constexpr int64_t kPart = 512;
  constexpr int64_t kMostRows = 64;
  constexpr int64_t kMostRowsInParts = 384;
  constexpr int64_t kMostColumns = 1024;
  constexpr int64_t kMostColumnsApart = 128;
  const Target& target = cpu.target;
  const int64_t items = volume(problem.batch);
  const int64_t steps =
      capped_product(items, steps_of(problem.rows, problem.depth, problem.columns, target));
  workers = static_cast<int>(std::clamp<int64_t>(steps / kTaskSteps, 1, most_workers));

  const int64_t depth = std::max<int64_t>(problem.depth, 1);
  part = depth > kLongSum ? block_of_units(depth, kLineFloats, kPart) : depth;
  parts = ceil_div(depth, part);
  finishes_apart = parts > 1 || !suits_epilogue(problem);

  // Very few rows need a wider tile to hide the latency.
  const int64_t vectors = problem.rows <= 3 ? 4 : target.tile_vectors();
  panel = block_of_units(problem.columns, target.lanes, vectors * target.lanes);
  strip = std::min<int64_t>(problem.rows, 2 * gemm_tile_pixels(cpu, panel));

  // A block's panels stay in L2. Only a long sum packs them anew for each block of rows.
  const int64_t fitting = cpu.tuning.l2_bytes / 2 / kFloatBytes / part;
  columns = block_of_units(problem.columns, panel,
                           std::min(fitting, finishes_apart ? kMostColumnsApart : kMostColumns));
  rows = block_of_units(problem.rows, strip, parts > 1 ? kMostRowsInParts : kMostRows);
  row_blocks = ceil_div(problem.rows, rows);
  const int64_t wanted = ceil_div(workers, items * row_blocks);
  columns = std::min(columns, round_up(ceil_div(problem.columns, wanted), panel));
  column_blocks = ceil_div(problem.columns, columns);
  blocks = items * row_blocks * column_blocks;
  task_blocks = ceil_div(kTaskSteps, steps_of(rows, depth, columns, target));

  stages_left = problem.left.type != Type::f32 || problem.left.column != 1;
}

}  // namespace tilefold::impl::matmul
