// Estimates the cycles and the scratch of a Winograd scheme.
#include "ops/conv/planning/cost.hpp"

#include <numeric>

#include "ops/conv/outputs.hpp"
#include "ops/conv/winograd/input.hpp"
#include "ops/conv/winograd/lookahead.hpp"
#include "ops/conv/winograd/planes.hpp"
#include "ops/conv/winograd/weights.hpp"

namespace tilefold::impl::conv {
namespace {

// Apart from cost(), each figure is for one part of the problem: a group in one phase.
class WinogradEstimate {
 public:
  WinogradEstimate(const Problem& problem, const Panels& panels, const WinogradScheme& scheme,
                   const Cpu& cpu, int workers)
      : problem_(problem), panels_(panels), scheme_(scheme), cpu_(cpu), workers_(workers) {}

  Cost cost() const {
    const double edges = at_the_edges() / 2;
    const double forward = input_transform() + edges;
    const double inverse =
        transform(outputs_, panel_count_ * cpu_.costs().inverse_call, product_misses_) + edges;
    const double products =
        overlapped(arithmetic(), plane_traffic(1.0 / 3) + weight_traffic()) +
        cpu_.costs().input_wait * plane_traffic(scheme_.streams_weights() ? 1.0 / 3 : 1) +
        cpu_.costs().weight_wait * weight_traffic() + (scheme_.streams_weights() ? streaming() : 0);
    return {before_the_blocks() + scheduled(forward, products, inverse),
            (planes_.shared_words + planes_.product_words) * kFloatBytes};
  }

 private:
  double scheduled(double forward, double products, double inverse) const {
    if (is_fused_) {
      return in_parallel(real(parts_) * (forward + products + inverse),
                         capped_product(parts_, blocks_), workers_, cpu_);
    }
    const auto stage = [&](double cycles, int64_t tasks) {
      return real(parts_ * blocks_) * in_parallel(cycles / real(blocks_), tasks, workers_, cpu_);
    };
    if (scheme_.schedule == Schedule::staged) {
      return stage(forward, scheme_.block) + stage(products + inverse, panels_.per_run);
    }
    // The products, too, pass from core to core.
    const double passing = real(blocks_) * block_products_ / cpu_.costs().l3_bandwidth;
    const int64_t portions = ceil_div(scheme_.block, scheme_.portion);
    return stage(forward, scheme_.block) +
           stage(products, sweeps() * scheme_.tile.positions() * portions) +
           stage(inverse + passing, panels_.per_run * scheme_.block);
  }

  // Gives how often a block's inputs are multiplied, if that is not for all panels at once.
  int64_t sweeps() const { return ceil_div(panels_.per_run, scheme_.panels); }

  double arithmetic() const {
    const Panels multiplied = panels_.for_winograd();
    const double terms =
        real(terms_.count()) * (has_narrow_terms(panels_) ? 1 : terms_.share_reached());
    const double resuming = scheme_.streams_weights() ? cpu_.costs().resuming : 0;
    const auto of_tiles = [&](int64_t count) {
      return over_blocks(problem_.group_inputs, planes_.depth, [&](int64_t depth) {
        const double words = terms * real(ceil_div(depth, multiplied.in_word));
        return reduction_cycles(multiplied, 1, count, words + resuming, cpu_);
      });
    };
    return positions_ / real(problem_.groups) *
           over_blocks(tiling_.count(), std::min(scheme_.block, scheme_.portion), of_tiles);
  }

  // Each later sweep counts for `share` of its bytes.
  double plane_traffic(double share) const {
    const double rereads = is_fused_ ? 0 : real(sweeps() - 1) * share / cpu_.costs().l3_bandwidth;
    return real(blocks_) * input_misses_ * block_inputs_ * (far_ + rereads);
  }

  double weight_traffic() const {
    if (scheme_.streams_weights()) {
      return real(blocks_) * streaming_misses() *
             (2 * panel_count_ * block_products_ / share_ + weights_) / cpu_.costs().l3_bandwidth;
    }
    // Each worker with blocks of its own needs all the weights in its own cache.
    const int64_t firsts = is_fused_ ? std::min(blocks_, ceil_div(workers_, parts_)) : 1;
    const double rereads =
        real(firsts - 1) + real(blocks_ - firsts) * l2_misses(weights_ + block_products_, cpu_);
    return weights_ * weight_cycles(real(parts_) * weights_, cpu_) +
           rereads * reread(weights_, cpu_);
  }

  double transform(double channels, double calling, double misses) const {
    return real(tiling_.count()) *
           (calling + positions_ * channels * transform_cycles(scheme_.tile, misses, far_, cpu_));
  }

  double input_transform() const {
    const double gathered = gathers_ ? real(tiling_.count() * terms_.count()) * positions_ : 0;
    return gathered * cpu_.costs().gather + prologue() + crowding() +
           transform(inputs_, input_calls_ * cpu_.costs().transform_call,
                     l2_misses(is_fused_ ? block_products_ : block_inputs_, cpu_));
  }

  // A volume's rows and planes are often a power of two apart. A tile's may then need more ways of
  // one set than L2 has, so that each term fetches its pixels again.
  double crowding() const {
    constexpr int64_t kL2WayBytes = 64 << 10;
    const Point points = scheme_.tile.points();
    if (terms_.count() == 1 || points[kDepth] == 1) return 0;
    double in_one_set = 1;
    for (const int axis : {kDepth, kHeight}) {
      const int64_t apart = problem_.input.pixel[axis] % kL2WayBytes * size_of(problem_.input.type);
      const int64_t rows = problem_.axes[axis].span(scheme_.tile.outputs[axis]);
      in_one_set *= std::max(real(rows) * real(std::gcd(apart, kL2WayBytes)) / kL2WayBytes, 1.0);
    }
    const double usable_ways = 0.7 * real(cpu_.tuning.l2_bytes) / kL2WayBytes;
    const double lines = real(tiling_.count()) * positions_ * inputs_ / kLineFloats;
    return std::clamp(in_one_set / usable_ways - 1, 0.0, 1.0) * lines * cpu_.costs().scattered_line;
  }

  int64_t runs() const {
    const int64_t last = tiling_.count() - 1;
    return 1 + last / scheme_.block + last / tiling_.columns() -
           last / std::lcm(scheme_.block, tiling_.columns());
  }

  // Only the tiles of one run share the prologue's work on the pixels in which they overlap.
  double prologue() const {
    if (problem_.prologue.empty()) return 0;
    const Point points = scheme_.tile.points();
    const int64_t width = scheme_.tile.outputs[kWidth];
    const double columns = real(tiling_.count() * width + runs() * (points[kWidth] - width));
    const double values = columns * real(points[kDepth] * points[kHeight]) * inputs_;
    return staging_cycles(values, 0, false, cpu_) + prologue_cycles(problem_, values, cpu_);
  }

  // Gives the cycles to read and write the tensors, a run of tiles at a time. Planar ones are
  // staged, and like their runs long.
  double at_the_edges() const {
    const auto rows = [](const Point& extents) { return real(extents[kDepth] * extents[kHeight]); };
    const double stretches =
        (problem_.input.has_contiguous_channels() ? 0 : inputs_ * rows(scheme_.tile.points())) +
        real(OutputStage::staged_tensors(problem_)) * outputs_ * rows(scheme_.tile.outputs);
    const double calls = 2 * (real(terms_.count()) + panel_count_);
    const Activations all(problem_, cpu_);
    return real(runs()) * (stretches * cpu_.costs().stretch + calls * cpu_.costs().call) +
           (all.input + all.output / real(terms_.phases())) * all.byte_cycles * scattering() *
               unhidden() / real(problem_.groups);
  }

  // Gives the share of the wait for the tensors that is left where the GEMMs prefetch them.
  double unhidden() const {
    const bool looks_ahead = scheme_.schedule != Schedule::spread && blocks_ > 1 &&
                             problem_.input.has_contiguous_channels() &&
                             Lookahead::applies(problem_, cpu_.tuning);
    return looks_ahead ? 0.4 : 1;
  }

  // A dilated row is walked once for each of its tilings. If it outgrows L2, the hardware fetches
  // pixels on each walk that belong to the others.
  double scattering() const {
    const double pixel = real(problem_.input_channels() * size_of(problem_.input.type));
    const double wasted = std::min(real(tiling_.steps()[kWidth] - 1), 3 * kLineBytes / pixel);
    return 1 + wasted * l2_misses(2 * pixel * real(problem_.axes[kWidth].input), cpu_);
  }

  double weight_transform(double phases, double misses, double far) const {
    const double plain = real(problem_.depth()) * outputs_;
    const double fetching = problem_.given_weights
                                ? packing_cycles(plain, cpu_)
                                : bytes(plain) * weight_cycles(bytes(plain), cpu_);
    const double each = cpu_.costs().weight_point * transform_steps(scheme_.tile, cpu_) +
                        cpu_.costs().transform_wait * misses * bytes(far);
    return fetching / phases + weights_ / kFloatBytes * each;
  }

  double streaming_misses() const {
    return l2_misses(1.25 * piece_ + block_products_ + share_ * block_inputs_, cpu_);
  }

  double streaming() const {
    return real(blocks_) * weight_transform(1, streaming_misses(), 1 / cpu_.costs().l3_bandwidth);
  }

  // Weights that are neither stored nor streamed are transformed first, for all parts.
  double before_the_blocks() const {
    if (!problem_.transforms_weights() || scheme_.streams_weights()) return 0;
    const double all = real(parts_) * weights_;
    const double each =
        weight_transform(real(terms_.phases()), 1.5 * l2_misses(all, cpu_), far_cycles(all, cpu_));
    return in_parallel(real(parts_) * each, 4 * panels_.count(), workers_, cpu_);
  }

  const Problem& problem_;
  const Panels& panels_;
  const WinogradScheme& scheme_;
  const Cpu& cpu_;
  int workers_;

  Tiling tiling_{problem_, scheme_.tile};
  Terms terms_{problem_, scheme_.tile};
  PlaneLayout planes_{panels_, terms_, scheme_};
  bool is_fused_ = scheme_.schedule == Schedule::fused;
  bool gathers_ = gathers_terms(problem_.group_inputs, terms_.count(), problem_.input.type);
  int64_t parts_ = problem_.groups * terms_.phases();
  int64_t blocks_ = ceil_div(tiling_.count(), scheme_.block);
  double positions_ = real(scheme_.tile.positions());
  double panel_count_ = real(panels_.per_run);
  double input_calls_ = gathers_ ? 1 : real(terms_.count());
  double inputs_ =
      input_calls_ *
      real(round_up(problem_.group_inputs * (gathers_ ? terms_.count() : 1), panels_.lanes));
  double outputs_ = real(panels_.run_width());
  // The share of the inputs that is multiplied at a time.
  double share_ = real(planes_.depth) / real(problem_.group_inputs);

  // These are in bytes.
  double weights_ = real(transformed_weight_bytes(panels_, terms_)) / real(parts_);
  double piece_ = weights_ / panel_count_ * share_;
  double block_inputs_ = bytes(positions_ * real(scheme_.block) * real(planes_.input_row) *
                               real(ceil_div(problem_.group_inputs, planes_.depth)));
  double block_products_ = bytes(real(planes_.product_words));

  double input_misses_ =
      l2_misses(block_products_ + (is_fused_ ? weights_ : block_inputs_ + piece_), cpu_);
  double product_misses_ =
      is_fused_ ? l2_misses(block_products_ + weights_ * 0.5, cpu_) : input_misses_;
  double far_ = far_cycles(weights_ / 6 + block_products_ + (is_fused_ ? 0 : block_inputs_), cpu_);
};

}  // namespace

Cost estimate(const Problem& problem, const Panels& panels, const WinogradScheme& scheme,
              const Cpu& cpu, int workers) {
  return WinogradEstimate(problem, panels, scheme, cpu, workers).cost();
}

}  // namespace tilefold::impl::conv
