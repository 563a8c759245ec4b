#include "ops/conv/gradient/planner.hpp"

#include <bit>
#include <utility>

#include "ops/conv/direct/input_stage.hpp"
#include "ops/conv/gradient/cost.hpp"
#include "ops/conv/gradient/kind.hpp"
#include "ops/conv/winograd/terms.hpp"
#include "ops/conv/winograd/tiling.hpp"

namespace tilefold::impl::conv {
namespace {

constexpr int64_t kMostSlices = 64;
constexpr std::array<int64_t, 7> kBlockTiles{16, 24, 32, 48, 64, 128, 256};
constexpr int64_t kMostCopyBytes = 12 << 20;
constexpr int64_t kMostSharedPlaneBytes = 32 << 20;

// Many workers may need planes of their own where one would share them among its tasks.
int64_t task_budget(const Cpu& cpu, int workers) {
  constexpr int64_t kMostBytes = 8 << 20;
  return workers > 2 ? kMostBytes : std::min(4 * cpu.tuning.l2_bytes, kMostBytes);
}

int64_t copy_bytes(const GradientProblem& problem, const Panels& panels) {
  return capped_product(problem.depth() + problem.group_inputs, panels.total_width()) * kFloatBytes;
}

// Gives the bytes of the planes that the staged schedule shares.
int64_t plane_bytes(const Problem& problem, const Panels& panels, const Tile& tile, int64_t tiles) {
  const int64_t inputs = problem.groups * round_up(problem.group_inputs, kLineFloats);
  const int64_t channels =
      capped_product(Terms(problem, tile).count(), inputs) + panels.count() * panels.widest();
  return capped_product(tile.positions() * (tiles + 1), channels) * kFloatBytes;
}

// More slices make more tasks and shorter sums, but each has its results to put away. So a slice
// gets this many terms at least, which keeps that to about 2% of the time.
int64_t slices_for(int64_t terms, int64_t least_terms, int64_t blocks, int64_t bytes_each) {
  const int64_t limit =
      std::min({terms / least_terms, blocks, kMostCopyBytes / bytes_each, kMostSlices});
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(limit, 1))));
}

void add_direct_orders(const GradientProblem& whole, const Panels& panels, const Cpu& cpu,
                       std::vector<GradientOrder>& orders) {
  const Problem problem = with_long_rows(whole);
  const Point extents = problem.along_axes(&Axis::output);
  const GradientKind& kind = gradient_kind(panels);
  const bool can_pair = cpu.multiplies_bf16() && panels.kind->has_one_group_in_lanes() &&
                        whole.given_weights && whole.input.type == Type::bf16 &&
                        whole.tensors[0].type == Type::bf16;
  Point previous{};
  for (const int64_t pixels : {1, 7, 28, 56, 112, 224, 448, 896}) {
    const Point block =
        block_of_about(pixels, extents, kind.sums_by_rows ? panels.tile_pixels(cpu) : 1);
    if (std::exchange(previous, block) == block) continue;
    const int64_t slices = slices_for(volume(extents), kind.least_slice_pixels,
                                      Grid(extents, block).count(), copy_bytes(whole, panels));
    // Taps that skip different columns cannot share a GEMM, so the inputs alone must fill its tile.
    constexpr int64_t kEnoughInputs = 8;
    const bool suits = kind.sums_by_rows ? block[kWidth] == extents[kWidth]
                                         : problem.group_inputs >= kEnoughInputs;
    orders.push_back(
        {.block = block,
         .slices = slices,
         .skips_columns = suits && can_skip_columns(problem, panels, block[kWidth], cpu)});
    if (can_pair) orders.push_back({.block = block, .slices = slices, .in_pairs = true});
  }
}

// The menu's limits on input channels do not concern a sum over pixels.
std::vector<Tile> gradient_tiles(const Problem& problem, const Menu& menu) {
  if (menu.tiles.empty()) return {};
  std::vector<Tile> tiles = tiles_for(problem);
  std::erase_if(tiles, [&](const Tile& tile) { return !is_affordable(problem, tile); });
  return tiles;
}

// The tile's limit is for uncorrelated terms. The errors of equal ones add up faster.
bool sums_accurately(const GradientOrder& order, int64_t blocks) {
  constexpr int64_t kMostAdditions = 1024;
  return !order.tile || order.tiles + blocks / order.slices + order.slices <=
                            std::min(most_additions(*order.tile), kMostAdditions);
}

void add_winograd_orders(const GradientProblem& problem, const Menu& menu, const Panels& panels,
                         std::vector<GradientOrder>& orders) {
  for (const Tile& tile : gradient_tiles(problem, menu)) {
    const int64_t count = Tiling(problem, tile).count();
    int64_t previous = 0;
    for (const int64_t limit : kBlockTiles) {
      const int64_t tiles = even_block(count, limit);
      if (std::exchange(previous, tiles) == tiles) continue;
      const int64_t blocks = ceil_div(count, tiles);
      const int64_t slices = slices_for(count, 768, blocks, copy_bytes(problem, panels));
      const GradientOrder fused{.tile = tile, .tiles = tiles, .slices = slices};
      const GradientOrder staged{
          .tile = tile, .schedule = Schedule::staged, .tiles = tiles, .slices = blocks};
      if (sums_accurately(fused, blocks)) orders.push_back(fused);
      if (sums_accurately(staged, blocks) &&
          (blocks == 1 || copy_bytes(problem, panels) <= kMostCopyBytes)) {
        orders.push_back(staged);
      }
    }
  }
}

// Gives block sizes from `most` down to one unit, each about half of the one before.
std::vector<int64_t> halvings(int64_t total, int64_t unit, int64_t most) {
  std::vector<int64_t> sizes;
  const int64_t units = ceil_div(total, unit);
  for (int64_t limit = most / unit; limit >= 1; limit /= 2) {
    const int64_t size = std::min(total, even_block(units, limit) * unit);
    if (sizes.empty() || sizes.back() != size) sizes.push_back(size);
  }
  return sizes;
}

std::vector<GradientOrder> gradient_orders(const GradientProblem& problem, const Menu& menu,
                                           const Cpu& cpu) {
  const Panels panels(problem, cpu);
  std::vector<GradientOrder> orders;
  if (menu.direct) add_direct_orders(problem, panels, cpu, orders);
  add_winograd_orders(problem, menu, panels, orders);
  std::erase_if(orders, [&](const GradientOrder& order) {
    return order.tile && order.schedule == Schedule::staged &&
           plane_bytes(problem, panels, *order.tile, order.tiles) > kMostSharedPlaneBytes;
  });
  if (orders.empty()) add_direct_orders(problem, panels, cpu, orders);
  return orders;
}

// Gives the schemes that keep the budget, or else those that come nearest to it.
std::vector<GradientScheme> affordable(std::vector<GradientScheme> schemes, int64_t budget) {
  const int64_t least = std::ranges::min(schemes, {}, &GradientScheme::scratch_bytes).scratch_bytes;
  std::erase_if(schemes, [&](const GradientScheme& scheme) {
    return scheme.scratch_bytes > std::max(least, budget);
  });
  return schemes;
}

// Gives the ways to share one order out among tasks.
std::vector<GradientScheme> gradient_plans(const GradientProblem& whole, const GradientOrder& order,
                                           const Cpu& cpu, int workers) {
  const GradientProblem problem = order.tile ? whole : with_long_rows(whole);
  const Panels panels = gradient_panels(problem, order, cpu);
  const bool splits_inputs = gradient_kind(panels, order).splits_inputs;
  const bool is_staged = order.schedule == Schedule::staged;
  const int64_t most_transformed = is_staged ? 64 : 128;
  const std::vector<int64_t> inputs =
      halvings(problem.group_inputs, kLineFloats, order.tile ? most_transformed : 1024);
  const std::vector<int64_t> sweeps = halvings(panels.per_run, 1, is_staged ? 1 : 32);
  // Neighbouring groups share the lines and pages of a pixel.
  std::vector<int64_t> wider = sweeps;
  if (!order.tile && panels.kind->has_one_group_in_lanes() && panels.per_run <= 16) {
    wider = halvings(panels.count(), panels.per_run, 32);
    wider.insert(wider.end(), sweeps.begin() + 1, sweeps.end());
  }
  std::vector<GradientScheme> schemes;
  for (const int64_t input_count : inputs) {
    for (const int64_t panel_count : input_count == problem.group_inputs ? wider : sweeps) {
      GradientScheme scheme{order, splits_inputs ? input_count : problem.group_inputs, panel_count};
      const Cost alone = estimate(problem, panels, scheme, cpu);
      scheme.scratch_bytes = alone.scratch_bytes;
      scheme.workers = workers_worth(alone.cycles, workers);
      scheme.cycles =
          scheme.workers == 1 ? alone.cycles : estimate(problem, panels, scheme, cpu).cycles;
      schemes.push_back(scheme);
    }
  }
  return schemes;
}

// Slices that run side by side each need a copy of the result.
bool has_room_for(int64_t slices, const GradientProblem& problem, const Cpu& cpu) {
  return slices <= kMostSlices &&
         slices <= kMostCopyBytes / copy_bytes(problem, Panels(problem, cpu));
}

// Gives the cheapest scheme with this order's bits.
GradientScheme cheapest_plan(const GradientProblem& problem, GradientOrder order, const Cpu& cpu,
                             int workers) {
  std::vector<GradientScheme> schemes = gradient_plans(problem, order, cpu, workers);
  if (order.schedule == Schedule::staged && workers > 1 &&
      has_room_for(order.slices, problem, cpu)) {
    order.schedule = Schedule::fused;
    std::ranges::copy(gradient_plans(problem, order, cpu, workers), std::back_inserter(schemes));
  }
  return std::ranges::min(affordable(std::move(schemes), task_budget(cpu, workers)), {},
                          &GradientScheme::cycles);
}

// Gives an order with twice the slices, if there is one.
std::optional<GradientOrder> sliced_finer(const GradientProblem& problem, GradientOrder order,
                                          const Cpu& cpu) {
  int64_t blocks = 0;
  order.slices *= 2;
  if (order.tile) {
    const int64_t count = Tiling(problem, *order.tile).count();
    order.tiles = ceil_div(count, round_up(ceil_div(count, order.tiles), order.slices));
    blocks = ceil_div(count, order.tiles);
    if (order.schedule == Schedule::staged && order.slices != blocks) return std::nullopt;
  } else {
    blocks = Grid(with_long_rows(problem).along_axes(&Axis::output), order.block).count();
  }
  if (order.slices > blocks || !has_room_for(order.slices, problem, cpu) ||
      !sums_accurately(order, blocks)) {
    return std::nullopt;
  }
  return order;
}

// One order serves any number of workers. It is the best for one, with more slices if each percent
// that those cost one worker saves many workers twenty.
GradientOrder choose_order(const GradientProblem& problem, const Menu& menu, const Cpu& cpu) {
  constexpr int kManyWorkers = 16;
  constexpr double kWeightOfMany = kManyWorkers / 20.0;
  const auto score = [&](const GradientScheme& alone) {
    return alone.cycles +
           kWeightOfMany * cheapest_plan(problem, alone.order, cpu, kManyWorkers).cycles;
  };
  GradientScheme best = std::ranges::min(candidate_gradient_schemes(problem, menu, cpu, 1), {},
                                         &GradientScheme::cycles);
  double best_score = score(best);
  while (const std::optional order = sliced_finer(problem, best.order, cpu)) {
    const GradientScheme finer = cheapest_plan(problem, *order, cpu, 1);
    const double finer_score = score(finer);
    if (finer_score >= best_score || finer.scratch_bytes > task_budget(cpu, 1)) break;
    best = finer;
    best_score = finer_score;
  }
  return best.order;
}

}  // namespace

std::vector<GradientScheme> candidate_gradient_schemes(const GradientProblem& problem,
                                                       const Menu& menu, const Cpu& cpu,
                                                       int workers) {
  std::vector<GradientScheme> schemes;
  for (const GradientOrder& order : gradient_orders(problem, menu, cpu)) {
    std::ranges::copy(gradient_plans(problem, order, cpu, workers), std::back_inserter(schemes));
  }
  return affordable(std::move(schemes), task_budget(cpu, workers));
}

GradientScheme choose_gradient_scheme(const GradientProblem& problem, const Menu& menu,
                                      const Cpu& cpu, int workers) {
  return cheapest_plan(problem, choose_order(problem, menu, cpu), cpu, workers);
}

int64_t gradient_scratch_allowance(const GradientProblem& problem, const Menu& menu, const Cpu& cpu,
                                   int workers) {
  const Panels panels(problem, cpu);
  const int64_t copies =
      std::min(kMostCopyBytes, capped_product(kMostSlices, copy_bytes(problem, panels)));
  int64_t planes = 0;
  for (const Tile& tile : gradient_tiles(problem, menu)) {
    planes = std::max(planes, plane_bytes(problem, panels, tile, kBlockTiles.back()));
  }
  const int64_t shared = copies + std::min(planes, kMostSharedPlaneBytes);
  return shared + shared / 6 + workers * (task_budget(cpu, workers) / 4 * 5);
}

}  // namespace tilefold::impl::conv
