#include "ops/conv/planning/planner.hpp"

#include <algorithm>
#include <utility>

#include "ops/conv/depthwise/schemes.hpp"
#include "ops/conv/direct/input_stage.hpp"
#include "ops/conv/outputs.hpp"
#include "ops/conv/planning/cost.hpp"
#include "ops/conv/quantizer.hpp"
#include "ops/conv/sparse/scheme.hpp"
#include "ops/conv/weights/split_pairs.hpp"
#include "ops/conv/winograd/input.hpp"
#include "ops/conv/winograd/planes.hpp"
#include "ops/conv/winograd/tiling.hpp"
#include "ops/conv/winograd/weights.hpp"

namespace tilefold::impl::conv {
namespace {

constexpr int64_t kMostBlockPixels = 4096;
constexpr int64_t kMostBlockTiles = 128;
constexpr int64_t kMostSpreadTiles = 2 * kMostBlockTiles;
constexpr int64_t kMostBlockBytes = 16 << 20;
constexpr int64_t kMostGivenWeightBytes = 24 << 20;  // So many are transformed at once.
constexpr int64_t kMostOwnWeightBytes =
    6 << 20;  // Those of a network stream as fast, in less memory.
constexpr int64_t kMostStreamedInputs = 128;

// Streaming has only one task for each panel, which may be too few for many workers. So they may
// transform more weights at once.
int64_t for_workers(int64_t weight_bytes, int workers) {
  return weight_bytes * std::clamp(workers / 4, 1, 4);
}

int64_t direct_budget(const Cpu& cpu) { return cpu.tuning.l2_bytes; }

// `shared_pixels` is the most that rows may have together to share a kernel call.
DirectScheme direct_scheme(const Point& extents, int64_t pixels, int64_t tile_pixels,
                           int64_t shared_pixels = 0) {
  DirectScheme scheme{block_of_about(pixels, extents, tile_pixels)};
  while (scheme.row_axis > 0 && extents[scheme.row_axis] == 1) --scheme.row_axis;
  int64_t& rows_in_block = scheme.block[scheme.row_axis];
  scheme.rows = even_block(rows_in_block, shared_pixels / scheme.block[kWidth]);
  rows_in_block = std::min(extents[scheme.row_axis], round_up(rows_in_block, scheme.rows));
  return scheme;
}

class Candidates {
 public:
  Candidates(const Problem& problem, const Cpu& cpu, int workers)
      : problem_(problem), panels_(problem, cpu), cpu_(cpu), workers_(workers) {}

  void add_direct() {
    const Problem problem = with_long_rows(problem_);
    const Point extents = problem.along_axes(&Axis::output);
    const int64_t tile_pixels = panels_.tile_pixels(cpu_);
    const bool shares_tiles = panels_.kind->stacks_rows && !problem.must_skip_padding();
    const int64_t shared_pixels = panels_.kind->rows_run_on ? kMostBlockPixels : tile_pixels;
    Point previous{};
    for (int64_t pixels = tile_pixels; pixels <= kMostBlockPixels; pixels *= 2) {
      const DirectScheme scheme = direct_scheme(extents, pixels, tile_pixels);
      if (std::exchange(previous, scheme.block) == scheme.block) continue;
      if (!add_blocks(problem, scheme,
                      pixels == tile_pixels ? kMostBlockBytes : direct_budget(cpu_))) {
        // With very many taps or phases, even one tile's pixels need too much.
        if (pixels == tile_pixels) add_blocks(problem, {}, kHuge);
        break;
      }
      const DirectScheme shared = direct_scheme(extents, pixels, tile_pixels, shared_pixels);
      if (shares_tiles && shared.rows > 1) add_blocks(problem, shared, direct_budget(cpu_));
    }
    // In a narrow strip, the rows that a window comes back to are still in L1.
    for (int64_t tiles = 1; tiles <= 4 && panels_.kind->revisits_rows; tiles *= 2) {
      if (problem.axes[kHeight].taps == 1 || tiles * tile_pixels >= extents[kWidth]) break;
      const int64_t columns = even_block(extents[kWidth], tiles * tile_pixels);
      add_blocks(problem, {{1, 1, even_block(extents[kHeight], 64), columns}}, direct_budget(cpu_));
    }
    // Few tasks must come out even.
    for (int64_t each = 1; each <= 3 && workers_ > 2; ++each) {
      const int64_t blocks = std::max<int64_t>(each * workers_ / panels_.count(), 1);
      const int64_t pixels = std::max(ceil_div(volume(extents), blocks), tile_pixels);
      if (pixels > kMostBlockPixels) continue;
      const int64_t rounded = pixels > extents[kWidth] ? round_up(pixels, extents[kWidth]) : pixels;
      add_blocks(problem,
                 direct_scheme(extents, rounded, 1,
                               shares_tiles && panels_.kind->rows_run_on ? shared_pixels : 0),
                 direct_budget(cpu_));
    }
  }

  void add_winograd(const Tile& tile) {
    const Tiling tiling(problem_, tile);
    const int64_t tile_pixels = panels_.for_winograd().tile_pixels(cpu_);
    for (const Schedule schedule : {Schedule::fused, Schedule::staged}) {
      // Fused blocks are tasks, so their number should be a multiple of the workers'.
      const int64_t parts = problem_.groups * Terms(problem_, tile).phases();
      const int64_t multiple =
          schedule == Schedule::fused ? workers_ / std::gcd(int64_t{workers_}, parts) : 1;
      std::vector<int64_t> blocks;
      for (int64_t limit = tile_pixels; limit <= kMostBlockTiles;
           limit += round_up(limit / 4, tile_pixels)) {
        blocks.push_back(
            ceil_div(tiling.count(), round_up(ceil_div(tiling.count(), limit), multiple)));
      }
      // Whole rows of tiles suit channels-first tensors.
      for (const int64_t rows : {1, 2}) {
        if (rows * tiling.columns() > blocks[0] && rows * tiling.columns() < blocks.back()) {
          blocks.insert(std::ranges::upper_bound(blocks, rows * tiling.columns()),
                        rows * tiling.columns());
        }
      }
      blocks.erase(std::unique(blocks.begin(), blocks.end()), blocks.end());
      for (const int64_t depth : weight_depths(tile, schedule)) {
        for (const int64_t block : blocks) {
          const bool is_last_resort = schedule == Schedule::staged && block == blocks[0];
          const int64_t budget = is_last_resort ? kHuge : kMostBlockBytes;
          if (!add(problem_, WinogradScheme{tile, schedule, block, depth}, budget)) break;
        }
      }
    }
  }

  void add_spread(const Tile& tile) {
    if (workers_ == 1 || weight_depths(tile, Schedule::spread).empty()) return;
    const int64_t tiles = Tiling(problem_, tile).count();
    WinogradScheme scheme{tile, Schedule::spread, even_block(tiles, kMostSpreadTiles)};
    while (!add(problem_, scheme, kMostBlockBytes)) {
      if (scheme.block == 1) return;
      scheme.block = even_block(tiles, scheme.block / 2);
    }
    // A task with more panels reads its inputs for more work, and one with fewer tiles makes more
    // tasks.
    for (int64_t sweeps = 1; sweeps < panels_.per_run; sweeps *= 2) {
      scheme.panels = ceil_div(panels_.per_run, sweeps);
      add(problem_, scheme, kMostBlockBytes);
    }
    scheme.panels = 1;
    for (int64_t portions = 2; portions <= std::min<int64_t>(8, scheme.block); ++portions) {
      scheme.portion = ceil_div(scheme.block, portions);
      add(problem_, scheme, kMostBlockBytes);
    }
  }

  std::vector<Scheme> take() { return std::move(schemes_); }

 private:
  // Fills in what follows from the plan's blocks, and adds it with each way to read the input.
  bool add_blocks(const Problem& problem, DirectScheme scheme, int64_t scratch_budget) {
    // Each pixel at the edge has taps of its own then.
    if (problem.must_skip_padding() && problem.axes[kWidth].is_padded()) scheme.block[kWidth] = 1;
    const bool is_only_block = scheme.block == problem.along_axes(&Axis::output);
    scheme.panels =
        problem.given_weights && is_only_block ? 1 : panels_in_sweep(problem, panels_, cpu_);
    scheme.skips_columns = can_skip_columns(problem, panels_, scheme.block[kWidth], cpu_);
    if (!add(problem, scheme, scratch_budget)) return false;
    scheme.always_stages = InputLayout(problem, panels_, scheme, 1).in_place;
    if (scheme.always_stages) add(problem, scheme, direct_budget(cpu_));
    // Workers that share a sweep each pack all of it.
    scheme.always_stages = false;
    while (problem.given_weights && scheme.panels > 1 &&
           scheme.panels * workers_ > panels_.count()) {
      scheme.panels = even_block(panels_.count(), ceil_div(scheme.panels, 2));
      if (workers_ > 1) add(problem, scheme, scratch_budget);
    }
    return true;
  }

  std::vector<int64_t> weight_depths(const Tile& tile, Schedule schedule) const {
    if (!problem_.transforms_weights()) return {kHuge};
    const Terms terms(problem_, tile);
    const int64_t limit = problem_.given_weights ? kMostGivenWeightBytes : kMostOwnWeightBytes;
    const bool fits = transformed_weight_bytes(panels_, terms) <=
                      (terms.count() > 1 ? kMostGivenWeightBytes : for_workers(limit, workers_));
    std::vector<int64_t> depths;
    if (fits) depths.push_back(kHuge);
    // With several terms, the depth decides the order of the sum, so there is no choice.
    if (terms.count() > 1) {
      if (!fits && schedule == Schedule::staged) depths.push_back(32);
      return depths;
    }
    for (int64_t depth = 32; schedule == Schedule::staged && depth <= kMostStreamedInputs;
         depth *= 2) {
      depths.push_back(depth);
      if (depth >= problem_.group_inputs) break;
    }
    return depths;
  }

  template <class Method>
  bool add(const Problem& problem, const Method& method, int64_t scratch_budget) {
    Cost cost = estimate(problem, panels_, method, cpu_, 1);
    if (cost.scratch_bytes > scratch_budget) return false;
    const int workers = workers_worth(cost.cycles, workers_);
    if (workers > 1) cost = estimate(problem, panels_, method, cpu_, workers);
    schemes_.push_back({method, workers, cost.cycles});
    return true;
  }

  const Problem& problem_;
  Panels panels_;
  const Cpu& cpu_;
  int workers_;
  std::vector<Scheme> schemes_;
};

Scheme cheapest_scheme(const Problem& problem, const Menu& menu, const Cpu& cpu, int workers) {
  const std::vector<Scheme> schemes = candidate_schemes(problem, menu, cpu, workers);
  if (schemes.empty()) throw std::bad_alloc();  // No memory could hold the scratch of any.
  return std::ranges::min(schemes, {}, &Scheme::cycles);
}

// An estimate leaves out tables and alignment.
int64_t with_margin(int64_t bytes) { return bytes + bytes / 8; }

int64_t direct_allowance(const Problem& problem, const Cpu& cpu) {
  const Panels panels(problem, cpu);
  const int64_t swept =
      problem.given_weights ? (panels_in_sweep(problem, panels, cpu) + 1) * panels.widest() : 0;
  // The smallest block may pass the budget, and is largest where a long batch fills it.
  Problem longest = problem;
  longest.axes[kBatch].input = longest.axes[kBatch].output = kMostBlockPixels;
  longest = with_long_rows(longest);
  const int64_t tile_pixels = panels.tile_pixels(cpu);
  const DirectScheme smallest =
      direct_scheme(longest.along_axes(&Axis::output), tile_pixels, tile_pixels);
  const int64_t block =
      std::clamp(estimate(longest, panels, smallest, cpu, 1).scratch_bytes, direct_budget(cpu),
                 std::max(direct_budget(cpu), kMostBlockBytes));
  return with_margin(block) + capped_product(problem.depth(), swept) * kFloatBytes;
}

int64_t winograd_allowance(const Problem& problem, const Tile& tile, const Cpu& cpu, int workers) {
  const Panels panels(problem, cpu);
  const Terms terms(problem, tile);
  int64_t planes = 0;
  for (const Schedule schedule : {Schedule::fused, Schedule::staged, Schedule::spread}) {
    if (schedule == Schedule::spread && workers == 1) break;
    const PlaneLayout layout(
        panels, terms,
        {tile, schedule, schedule == Schedule::spread ? kMostSpreadTiles : kMostBlockTiles});
    planes = std::max(planes, (layout.shared_words + layout.product_words) * kFloatBytes);
  }
  // It stages a strip of each of the epilogue's tensors, and one of the input.
  const Point points = tile.points();
  const int64_t columns =
      std::min(problem.axes[kWidth].output,
               tile.outputs[kWidth] * (workers > 1 ? kMostSpreadTiles : kMostBlockTiles));
  constexpr int64_t kWidestPanel = 64;
  const int64_t channels =
      kLineFloats +
      std::max(kWidestPanel, has_narrow_terms(panels) ? terms.count() * problem.group_inputs : 0);
  const int64_t strip =
      points[kDepth] * points[kHeight] * (columns + points[kWidth]) * channels * kFloatBytes;
  // A prologue stages two pieces, each less than two tiles wide if it is that large.
  const int64_t pieces = problem.prologue.empty() ? 0 : 4 * kMostStagedTileFloats * kFloatBytes;
  const int64_t each = with_margin(direct_budget(cpu)) + pieces +
                       std::min(planes, kMostBlockBytes) +
                       (1 + OutputStage::staged_tensors(problem)) * strip;
  if (!problem.transforms_weights()) return workers * each;

  const int64_t rows = tile.positions() * terms.count() + volume(problem.along_axes(&Axis::taps));
  const int64_t inputs = std::min(problem.group_inputs, kMostStreamedInputs) + 1;
  const int64_t streamed = capped_product(rows, inputs * panels.widest()) * kFloatBytes;
  // A tile that is computed again directly needs one panel's weights, packed.
  const int64_t packed = capped_product(problem.depth(), 2 * panels.widest()) * kFloatBytes;
  return workers * (each + streamed + packed) +
         std::min(transformed_weight_bytes(panels, terms),
                  for_workers(kMostGivenWeightBytes, workers));
}

}  // namespace

std::vector<Scheme> candidate_schemes(const Problem& problem, const Menu& menu, const Cpu& cpu,
                                      int workers) {
  if (auto own = depthwise_schemes(problem, cpu, workers); menu.direct && !own.empty()) return own;
  Candidates candidates(problem, cpu, workers);
  if (menu.direct) candidates.add_direct();
  for (const Tile& tile : menu.tiles) {
    candidates.add_winograd(tile);
    candidates.add_spread(tile);
  }
  return candidates.take();
}

Scheme choose_scheme(const Problem& problem, const Menu& menu, const Cpu& cpu, int workers) {
  Menu arithmetic;
  if (!menu.tiles.empty()) {
    const Scheme plain = cheapest_scheme(in_plain_form(problem), menu, cpu, 1);
    const bool skips_zeros =
        menu.direct && cycles_after_relu(in_plain_form(problem), cpu) < plain.cycles;
    if (plain.winograd() != nullptr && !skips_zeros) arithmetic = {false, {plain.winograd()->tile}};
  }
  return cheapest_scheme(problem, arithmetic, cpu, workers);
}

int64_t scratch_allowance(const Problem& problem, const Menu& menu, const Cpu& cpu, int workers) {
  int64_t most = capped_product(workers, direct_allowance(problem, cpu));
  for (const Tile& tile : menu.tiles) {
    most = std::max(most, winograd_allowance(problem, tile, cpu, workers));
  }
  if (!problem.is_int8()) return most;
  const int64_t quantizing = Quantizer::scratch_bytes(problem, Panels(problem, cpu));
  if (!can_split_pairs(problem, cpu.target)) return most + quantizing;
  // New weights may be packed in the other form.
  Problem other = problem;
  other.splits_pairs = !problem.splits_pairs;
  return std::max(most, capped_product(workers, direct_allowance(other, cpu))) +
         std::max(quantizing, Quantizer::scratch_bytes(other, Panels(other, cpu)));
}

}  // namespace tilefold::impl::conv
