#include "ops/conv/menu.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/conv/cost.hpp"
#include "ops/conv/winograd/tiling.hpp"
#include "ops/conv/winograd/weights.hpp"

namespace tilefold::impl::conv {
namespace {

struct TileLimits {
  Tile tile;

  // Rounding errors grow with the root of the sum's length. With this many input channels the
  // relative L2 error is about 8e-6, which leaves a margin under the promised 2e-5.
  int64_t inputs;

  // int8 is exact below this. Of a sum's 32 bits, an axis of 2 outputs takes one, and one of 4
  // three.
  int64_t sums;
};

constexpr std::array<TileLimits, 5> kTileLimits{{{{2, 2}, kHuge, 1 << 29},
                                                 {{2, 4}, 24576, 1 << 27},
                                                 {{4, 4}, 8192, 1 << 25},
                                                 {{4, 6}, 2048, 0},
                                                 {{6, 6}, 512, 0}}};

// How the tiles fare on one size of image.
struct Trial {
  double likelihood;
  std::vector<double> over_direct;
};

std::vector<Trial> try_likely_images(Problem problem, const std::vector<Tile>& tiles,
                                     const Cpu& cpu) {
  // Networks double their channels as they halve the image, so the product stays near this.
  constexpr double kUsualSizeTimesChannels = 8192;
  const double channels = std::sqrt(double(problem.group_inputs) * double(problem.group_outputs));
  const double usual_size = std::clamp(kUsualSizeTimesChannels / channels, 10.0, 140.0);
  const Panels panels(problem, cpu.target);
  const int64_t tile_pixels = panels.tile_pixels(cpu.target);
  std::vector<Trial> trials;
  for (const int size : {7, 15, 27, 51, 99, 195}) {  // Each leaves every tile an average overhang.
    const double distance = std::log(size / usual_size);
    if (std::abs(distance) > 2) continue;
    problem.axes = {};
    problem.axes[kHeight] =
        problem.axes[kWidth] = {.input = size, .output = size, .taps = kWinogradTaps, .padding = 1};
    const Problem image = in_plain_form(problem);
    // A few block sizes stand in for a full search, which would slow the making of every layer.
    const DirectPlan usual{
        block_of_about(32 * tile_pixels, image.along_axes(&Axis::output), tile_pixels)};
    const double direct = estimate(image, panels, usual, cpu, 1).cycles;
    Trial& trial = trials.emplace_back(Trial{std::exp(-distance * distance / 2), {}});
    for (const Tile tile : tiles) {
      const auto cycles = [&](int64_t limit) {
        const WinogradPlan plan{tile, Schedule::fused,
                                even_block(Tiling(image, tile).count(), limit)};
        return estimate(image, panels, plan, cpu, 1).cycles;
      };
      trial.over_direct.push_back(std::min({cycles(21), cycles(42), cycles(84)}) / direct);
    }
  }
  return trials;
}

}  // namespace

std::optional<std::string> reason_to_stay_direct(const Geometry& geometry, const Problem& problem,
                                                 const Cpu& cpu) {
  const Algorithm asked = geometry.settings().algorithm;
  if (asked == Algorithm::winograd) return std::nullopt;
  if (const auto obstacle = winograd_obstacle(geometry.weights(), geometry.settings())) {
    return concat("Winograd ", *obstacle, ".");
  }
  if (asked == Algorithm::direct) return "Direct was asked for.";
  if (Panels(problem, cpu.target).reduction == Reduction::dot) {
    return "So few channels would leave most of Winograd's lanes idle.";
  }
  const auto needs_true_zeros = [](const PostOp& op) {
    return op.kind == PostOpKind::sqrt || op.kind == PostOpKind::log;
  };
  if (!problem.is_int8() && std::ranges::any_of(problem.post_ops, needs_true_zeros)) {
    return "Winograd can round a sum of 0 to below 0, of which sqrt and log make NaN.";
  }
  return std::nullopt;
}

bool is_accurate(const Problem& problem, Tile tile) {
  const TileLimits& limits = *std::ranges::find(kTileLimits, tile, &TileLimits::tile);
  return problem.is_int8() ? problem.largest_sum < limits.sums
                           : problem.group_inputs <= limits.inputs;
}

std::vector<Tile> accurate_tiles(const Problem& problem) {
  std::vector<Tile> tiles;
  for (const TileLimits& limits : kTileLimits) {
    if (is_accurate(problem, limits.tile)) tiles.push_back(limits.tile);
  }
  return tiles;
}

std::vector<Tile> choose_tiles(const Problem& problem, const Cpu& cpu, int64_t max_bytes,
                               bool direct_too) {
  constexpr double kPriceOfMemory = 0.03;  // Twice the bytes must buy 2% of time.
  const std::vector<Tile> tiles = accurate_tiles(problem);
  const std::vector<Trial> trials = try_likely_images(problem, tiles, cpu);
  const Panels panels(problem, cpu.target);
  std::vector<Tile> best;
  double best_score = std::numeric_limits<double>::infinity();
  for (size_t i = 0; i < tiles.size(); ++i) {
    for (size_t j = i; j < tiles.size(); ++j) {
      const int64_t bytes = transformed_weight_bytes(panels, tiles[i]) +
                            (i == j ? 0 : transformed_weight_bytes(panels, tiles[j]));
      if (bytes > max_bytes) continue;
      double score = 0;
      for (const Trial& trial : trials) {
        const double ratio = std::min(trial.over_direct[i], trial.over_direct[j]);
        score += trial.likelihood * (std::log(direct_too ? std::min(ratio, 1.0) : ratio) +
                                     kPriceOfMemory * std::log(bytes));
      }
      if (score >= best_score) continue;
      best_score = score;
      best = i == j ? std::vector{tiles[i]} : std::vector{tiles[i], tiles[j]};
    }
  }
  return best;
}

}  // namespace tilefold::impl::conv
