#include "ops/conv/planning/menu.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/conv/direct/input_stage.hpp"
#include "ops/conv/planning/cost.hpp"
#include "ops/conv/winograd/tiling.hpp"
#include "ops/conv/winograd/weights.hpp"

namespace tilefold::impl::conv {
namespace {

// How the tiles fare on one size of image.
struct Trial {
  double likelihood;
  std::vector<double> over_direct;
};

// Gives the problem an image with about as many pixels as a square of this size, whatever the rank.
// Volumes are half as deep as they are wide.
Problem with_image(Problem problem, double size) {
  const auto rank = std::ranges::count(problem.axes, 0, &Axis::output);
  for (int i = kAxes - int(rank); i < kAxes; ++i) {
    const double side = rank == 1 ? size * size : rank == 2 ? size : size / (i == kDepth ? 4 : 2);
    Axis& axis = problem.axes[i];
    // An odd size has an average overhang. Squares keep theirs, which are the usual ones.
    axis.output = std::max<int64_t>(std::lround(side), 2) | int{rank != 2};
    axis.input = axis.output * axis.stride;
    axis.padding = (axis.taps - 1) * axis.dilation / 2;
  }
  return in_plain_form(problem);
}

std::vector<Trial> try_likely_images(const Problem& problem, const std::vector<Tile>& tiles,
                                     const Cpu& cpu) {
  // Networks double their channels as they halve the image, so the product stays near this.
  constexpr double kUsualSizeTimesChannels = 8192;
  const double channels =
      std::sqrt(double(problem.input_channels()) * double(problem.output_channels()));
  const double usual_size = std::clamp(kUsualSizeTimesChannels / channels, 10.0, 140.0);
  const Panels panels(problem, cpu);
  const int64_t tile_pixels = panels.tile_pixels(cpu);
  std::vector<Trial> trials;
  for (const int size : {7, 14, 16, 27, 51, 99, 195}) {
    const double distance = std::log(size / usual_size);
    if (std::abs(distance) > 2) continue;
    const Problem image = with_image(problem, size);
    // A few block sizes stand in for a full search, which would slow the making of every layer.
    DirectScheme usual{
        block_of_about(32 * tile_pixels, image.along_axes(&Axis::output), tile_pixels)};
    usual.skips_columns = can_skip_columns(image, panels, usual.block[kWidth], cpu);
    const double direct = estimate(image, panels, usual, cpu, 1).cycles;
    Trial& trial = trials.emplace_back(Trial{std::exp(-distance * distance / 2), {}});
    for (const Tile& tile : tiles) {
      const auto cycles = [&](int64_t limit) {
        const WinogradScheme scheme{tile, Schedule::fused,
                                    even_block(Tiling(image, tile).count(), limit)};
        return estimate(image, panels, scheme, cpu, 1).cycles;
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
  if (!choose_kind(problem, cpu.target).has_one_group_in_lanes()) {
    return "So few channels would leave most of Winograd's lanes idle.";
  }
  const auto needs_true_zeros = [](const PostOp& op) {
    return op.kind == PostOpKind::sqrt || op.kind == PostOpKind::log ||
           (op.kind == PostOpKind::pow && op.beta != std::trunc(op.beta));
  };
  if (!problem.is_int8() && std::ranges::any_of(problem.post_ops, needs_true_zeros)) {
    return "Winograd can round a sum of 0 to below 0, of which a root or log makes NaN.";
  }
  return std::nullopt;
}

int64_t most_inputs(const Problem& problem, const Tile& tile) {
  // Taps that a term lacks add to the error, but not to the result.
  const Terms terms(problem, tile);
  const double filled = real(volume(problem.along_axes(&Axis::taps))) / real(terms.phases()) /
                        real(terms.count()) / real(volume(tile.taps));
  double most = real(most_additions(tile)) * filled / real(terms.count());
  for (int i = 0; i < kAxes; ++i) {
    // A tile's first output errs most, and a short axis has few others.
    const Axis& axis = problem.axes[i];
    if (axis.output > 0 && axis.output <= tile.outputs[i] / 2 * axis.dilation) most /= 2;
  }
  return static_cast<int64_t>(most);
}

bool is_accurate(const Problem& problem, const Tile& tile) {
  if (problem.is_int8()) return problem.largest_sum < int8_sum_limit(tile);
  return problem.group_inputs <= most_inputs(problem, tile);
}

bool is_affordable(const Problem& problem, const Tile& tile) {
  const Terms terms(problem, tile);
  const int64_t planes = terms.count() * tile.positions();
  return planes <= 1 << 11 && planes * terms.phases() <= 1 << 16 &&
         planes * round_up(problem.group_inputs, kLineFloats) <= 1 << 18;
}

std::vector<Tile> legal_tiles(const Problem& problem) {
  std::vector<Tile> tiles = tiles_for(problem);
  std::ranges::copy(folded_tiles_for(problem), std::back_inserter(tiles));
  std::erase_if(tiles, [&](const Tile& tile) {
    return !is_affordable(problem, tile) || !is_accurate(problem, tile);
  });
  return tiles;
}

Menu full_menu(const Geometry& geometry, const Problem& problem, const Cpu& cpu) {
  if (reason_to_stay_direct(geometry, problem, cpu) || !geometry.has_usual_phases(problem))
    return {};
  std::vector<Tile> tiles = legal_tiles(problem);
  return {geometry.settings().algorithm != Algorithm::winograd || tiles.empty(), tiles};
}

std::vector<Tile> choose_tiles(const Problem& problem, const Cpu& cpu, int64_t max_bytes,
                               bool direct_too) {
  constexpr double kPriceOfMemory = 0.03;   // Twice the bytes must buy 2% of time.
  constexpr int64_t kCheapBytes = 2 << 20;  // Far fewer than these hardly count.
  const std::vector<Tile> tiles = legal_tiles(problem);
  const std::vector<Trial> trials = try_likely_images(problem, tiles, cpu);
  const Panels panels(problem, cpu);
  std::vector<int64_t> sizes(tiles.size());
  std::ranges::transform(tiles, sizes.begin(), [&](const Tile& tile) {
    return transformed_weight_bytes(panels, {problem, tile});
  });
  std::vector<Tile> best;
  double best_score = std::numeric_limits<double>::infinity();
  std::vector<size_t> taken;
  // It scores the tiles that are taken, and then adds each of the later ones in turn.
  const auto search = [&](const auto& self, size_t next, int64_t bytes) -> void {
    double score = 0;
    for (const Trial& trial : trials) {
      double ratio = direct_too ? 1 : std::numeric_limits<double>::infinity();
      for (const size_t i : taken) ratio = std::min(ratio, trial.over_direct[i]);
      score +=
          trial.likelihood * (std::log(ratio) + kPriceOfMemory * std::log(bytes + kCheapBytes));
    }
    if (!taken.empty() && score < best_score) {
      best_score = score;
      best.resize(taken.size());
      std::ranges::transform(taken, best.begin(), [&](size_t i) { return tiles[i]; });
    }
    for (size_t i = next; i < tiles.size() && taken.size() < kMostTiles; ++i) {
      if (sizes[i] > max_bytes - bytes) continue;
      taken.push_back(i);
      self(self, i + 1, bytes + sizes[i]);
      taken.pop_back();
    }
  };
  search(search, 0, 0);
  return best;
}

}  // namespace tilefold::impl::conv
