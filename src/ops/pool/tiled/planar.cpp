// Pools channels-first tensors, with a row's neighbouring windows in the lanes. Like PoolPlan, it
// folds each row once, along the width, for all the windows that hold it.
#include <bit>
#include <limits>

#include "ops/core/tiles/planar_tile.hpp"
#include "ops/pool/tiled/plans.hpp"

namespace tilefold::impl::pool {
namespace {

// Whether every window holds so many inputs along this axis, and is short enough for a plain sum.
bool has_full_windows(const Axis& axis, int64_t least) {
  constexpr int64_t kMostTaps = 32;
  return axis.dilation == 1 && axis.taps <= kMostTaps && axis.taps_inside(0).size() >= least &&
         axis.taps_inside(axis.output - 1).size() >= least;
}

jit::Vec divisors_of(jit::Builder& k, const Problem& problem, const PlanarTile& tile, int64_t row,
                     int64_t vector) {
  const auto counted = [&](int axis, int64_t output) {
    int64_t taps = 1;
    if (output >= problem.axes[axis].output) return taps;
    problem.forward[axis].for_each_run({output, output + 1},
                                       [&](const Run& run) { taps = run.counted; });
    return taps;
  };
  jit::Lanes divisors{};
  for (int lane = 0; lane < k.lanes(); ++lane) {
    divisors[lane] = std::bit_cast<uint32_t>(static_cast<float>(
        counted(kHeight, tile.row_at(row)) * counted(kWidth, tile.column_at(vector, lane))));
  }
  return k.constant_lanes(divisors);
}

void pool_planar_tile(jit::Builder& k, const Problem& problem, const PlanarTile& tile) {
  const bool is_max = problem.kind == Kind::max;
  const auto merge = [&](jit::Vec total, jit::Vec value) {
    is_max ? k.raise(total, value, Type::f32) : k.move_into(total, total + value);
  };
  // Neither changes what it is merged with, not even a zero's sign.
  const float padding = is_max ? -std::numeric_limits<float>::infinity() : -0.F;
  const int64_t vectors = tile.vectors();
  std::vector<jit::Vec> results;
  for (int64_t row = tile.rows().inputs.begin; row < tile.rows().inputs.end; ++row) {
    const std::vector<TileForm::Term> windows = tile.rows().readers_of(row);
    if (windows.empty()) continue;
    std::vector<jit::Vec> folds(vectors);
    tile.read(row, std::bit_cast<uint32_t>(padding), [&](int64_t i, int64_t tap, jit::Vec values) {
      if (tap > 0) return merge(folds[i], values);
      folds[i] = values;
    });
    // The windows are in order from the last to the first.
    for (int64_t i = windows.back().output * vectors; i < (windows[0].output + 1) * vectors; ++i) {
      if (i < std::ssize(results)) {
        merge(results[i], folds[i % vectors]);
      } else {
        const bool is_last = i / vectors == windows[0].output;
        results.push_back(is_last ? folds[i % vectors] : k.variable(folds[i % vectors]));
      }
    }
  }
  for (int64_t i = 0; !is_max && i < std::ssize(results); ++i) {
    results[i] = results[i] / divisors_of(k, problem, tile, i / vectors, i % vectors);
  }
  tile.finish(problem, results);
}

class PlanarPlan final : public Plan {
 public:
  PlanarPlan(const Problem& problem, const ImageTiles& image, const Cpu& cpu, int workers)
      : Plan(workers),
        problem_(problem),
        image_(image),
        tasks_(image, problem.channels, tiles_in_task(workers)) {
    jit::Builder k(cpu.target);
    PlanarTile::for_each(k, image, problem.input, {},
                         [&](const PlanarTile& tile) { pool_planar_tile(k, problem, tile); });
    kernel_ = TileKernel(k);
  }

  Explanation explain() const override {
    return {{"fold planar", concat("tasks of ", volume(tasks_.block), " register tiles by ",
                                   tasks_.channels, " channels")},
            "Each lane folds one of a row's windows."};
  }

 private:
  int64_t tiles_in_task(int workers) const {
    constexpr int64_t kLeastTiles = 128;
    constexpr int64_t kMostTiles = 2048;
    const int64_t all = capped_product(volume(image_.counts()), problem_.channels);
    return std::clamp(all / 4 / workers, kLeastTiles, kMostTiles);
  }

  // Tasks are in the order [block][channels].
  void compute(const Run& run) const override {
    const Grid grid(image_.counts(), tasks_.block);
    const int64_t parts = ceil_div(problem_.channels, tasks_.channels);
    scratch_.for_each_task(run.team, run.shared, grid.count() * parts, [&](std::byte*, int64_t i) {
      fold(grid[i / parts], nth_block(problem_.channels, tasks_.channels, i % parts), run);
    });
  }

  void fold(const Box& tiles, Range channels, const Run& run) const {
    TensorPointers tensors;
    TileArguments call = image_.arguments_for(tiles);
    call.tensors = tensors.data();
    call.channels = channels.size();
    for_each_row(tiles, kEverySheet, [&](const Point& corner) {
      for (size_t i = 0; i < problem_.tensors.size(); ++i) {
        tensors[i] = problem_.tensors[i].at(run.extras.tensors[i], image_.first_output(corner),
                                            channels.begin);
      }
      call.input =
          problem_.input.at(run.call.input.data, image_.first_input(corner), channels.begin);
      kernel_(call);
    });
  }

  Problem problem_;
  ImageTiles image_;
  PlanarTasks tasks_;
  TileKernel kernel_;
};

}  // namespace

std::unique_ptr<Plan> make_planar_plan(const Problem& problem, const Cpu& cpu, int workers) {
  // A lone input would pass a maximum as it is, but beside padding it could be flushed to 0.
  const Axis& width = problem.axes[kWidth];
  const int64_t least_columns = problem.kind == Kind::max && width.is_padded() ? 2 : 1;
  if (is_integer(problem.input.type) || !has_full_windows(problem.axes[kHeight], 1) ||
      !has_full_windows(width, least_columns)) {
    return nullptr;
  }
  const auto image = planar_tiles(problem.axes, problem.input, problem, cpu.target);
  return image ? std::make_unique<PlanarPlan>(problem, *image, cpu, workers) : nullptr;
}

}  // namespace tilefold::impl::pool
