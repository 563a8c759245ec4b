#include "ops/conv/gradient/error_bound.hpp"

#include <atomic>
#include <bit>
#include <cmath>

#include "ops/conv/winograd/error_bound.hpp"
#include "ops/conv/winograd/tiling.hpp"

namespace tilefold::impl::conv {
namespace {

// The norm of what G makes of one position.
float weight_of(const TransformShape& transform, const Point& position) {
  double product = 1;
  for (int axis = kDepth; axis < kAxes; ++axis) {
    product *= squares(transform.matrices[axis - kDepth][position[axis]]);
  }
  return static_cast<float>(std::sqrt(product));
}

// Magnitudes compare as their bits do, which also keeps a NaN.
void raise(float& shared, float peak) {
  const std::atomic_ref highest(shared);
  float known = highest.load(std::memory_order_relaxed);
  while (std::bit_cast<uint32_t>(known) < std::bit_cast<uint32_t>(peak) &&
         !highest.compare_exchange_weak(known, peak, std::memory_order_relaxed)) {
  }
}

float typical_value(const void* data, const Strides& strides, const Point& extents,
                    int64_t channels) {
  std::array<float, 15> values{};
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t channel = i * channels / std::ssize(values);
    values[i] = read_value(strides.at(data, scattered_point(i, extents), channel), strides.type);
  }
  return median_magnitude(values);
}

float peak_of(const float* values, int64_t count) {
  uint32_t peak = 0;
  for (int64_t i = 0; i < count; ++i)
    peak = std::max(peak, std::bit_cast<uint32_t>(values[i]) << 1);
  return std::bit_cast<float>(peak >> 1);
}

}  // namespace

GradientErrorBound::GradientErrorBound(const GradientProblem& problem, const Panels& panels,
                                       const Terms& terms, const GradientScheme& scheme,
                                       const Target& target, Scratch& space)
    : problem_(problem),
      taps_(volume(problem.along_axes(&Axis::taps))),
      channels_(panels.channels),
      piece_inputs_(scheme.inputs),
      by_width_(panels.run_width(), panels.widest(),
                [&](int64_t width) { return generate_row_peak(target, width); }),
      task_peaks_(space.each.add<float>(panels.widest())),
      peaks_(space.shared.add<float>(capped_product(taps_ + 1, channels_))),
      input_peaks_(
          space.shared.add<float>(problem.filters_are_inputs ? 2 * problem.input_channels() : 0)) {
  const Tile& tile = terms.tile();
  const int64_t plane_floats = GradientPlanes(panels, scheme, terms).sum_plane;
  const auto transforms =
      terms.by_taps([&](const Point& taps) { return terms.weight_transform(taps); });
  for (int64_t index = 0; index < terms.count() * tile.positions(); ++index) {
    const auto [position, term] = std::div(index, terms.count());
    const Point place = unravel(position, tile.points());
    if (!terms.reaches(terms(0, term), place)) continue;
    planes_.push_back({position * plane_floats, term * scheme.inputs,
                       weight_of(transforms.at(terms(0, term).taps), place)});
  }
  plan_bytes_made() += bytes_of(planes_);

  // The sums' peak is the greatest of more values than a tap's is, and of the largest position.
  constexpr double kPeakExcess = 1.5;
  const int64_t blocks = ceil_div(Tiling(problem, tile).count(), scheme.order.tiles);
  const int64_t additions =
      scheme.order.tiles + ceil_div(blocks, scheme.order.slices) + kTransformAdditions;
  error_of_peak_ = kErrorOfOne / kPeakExcess *
                   std::sqrt(double(additions * std::ssize(planes_)) / double(taps_));

  // Sums that are larger than usual may be so for all inputs alike, as beside a fill value. Their
  // peak then understates them, so the part of an estimate that is over the usual error counts
  // more.
  constexpr double kUnderstatement = 4;
  const double usual = kErrorOfOne * tile.rounding_gain() * std::sqrt(double(additions));
  most_estimate_ =
      std::lerp(std::min(usual, kMostWholeError), kMostWholeError, 1 / kUnderstatement);

  // A median is under the root mean square, and a peak is over it.
  constexpr double kPeakOfMedians = 4;
  const double pixels =
      double(volume(problem.along_axes(&Axis::output))) / double(scheme.order.slices);
  error_of_term_ =
      kErrorOfOne * kPeakOfMedians * tile.rounding_gain() * std::sqrt(kTransformAdditions * pixels);
}

void GradientErrorBound::begin(std::byte* shared) const {
  std::fill_n(peaks_.in(shared), (taps_ + 1) * channels_, 0.F);
  if (problem_.filters_are_inputs)
    std::fill_n(input_peaks_.in(shared), 2 * problem_.input_channels(), 0.F);
}

void GradientErrorBound::observe(const float* sums, const float* piece, const Panel& panel,
                                 Range inputs, std::byte* shared, std::byte* scratch) const {
  if (problem_.filters_are_inputs) observe_inputs(sums, piece, panel, inputs, shared);
  const RowPeak& find = by_width_[panel.width];
  float* const found = task_peaks_.in(scratch);
  for (int64_t row = 0; row <= taps_; ++row) {
    std::fill_n(found, panel.width, 0.F);
    if (row < taps_) {
      find({piece + row * piece_inputs_ * panel.width, inputs.size(), found});
    } else {
      for (const Plane& plane : planes_) {
        find({sums + plane.position + plane.first_row * panel.width, inputs.size(), found,
              plane.weight});
      }
    }
    float* const peaks = peaks_.in(shared) + row * channels_ + panel.outputs.begin;
    for (int64_t i = 0; i < panel.outputs.size(); ++i) raise(peaks[i], found[i]);
  }
}

void GradientErrorBound::observe_inputs(const float* sums, const float* piece, const Panel& panel,
                                        Range inputs, std::byte* shared) const {
  float* peaks = input_peaks_.in(shared) + 2 * (panel.inputs.begin + inputs.begin);
  for (int64_t input = 0; input < inputs.size(); ++input, peaks += 2) {
    const auto peak = [&](const float* rows, int64_t first) {
      return peak_of(rows + (first + input) * panel.width, panel.outputs.size());
    };
    for (int64_t tap = 0; tap < taps_; ++tap) raise(peaks[0], peak(piece, tap * piece_inputs_));
    for (const Plane& plane : planes_)
      raise(peaks[1], plane.weight * peak(sums + plane.position, plane.first_row));
  }
}

// The whole result, each filter and each tap must be large enough beside its error.
bool GradientErrorBound::holds(const Pointers& pointers, std::byte* shared) const {
  const KernelFloatMode mode(Denormals::kept);
  const auto energy = [peaks = peaks_.in(shared)](int64_t first, int64_t step, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; ++i) sum += std::pow(peaks[first + i * step], 2);
    return sum;
  };
  const auto is_within = [&](double most_error, double result, double sums) {
    return std::isfinite(result) &&
           sums * std::pow(error_of_peak_, 2) <= result * std::pow(most_error, 2);
  };
  const int64_t results = taps_ * channels_;
  const double all_sums = energy(results, 1, channels_);
  const double all_results = energy(0, 1, results);
  bool holds = is_within(most_estimate_, all_results, double(taps_) * all_sums);
  const double term =
      double{typical_value(pointers.input, problem_.input, problem_.along_axes(&Axis::input),
                           problem_.input_channels())} *
      typical_value(pointers.tensors[0], problem_.tensors[0], problem_.along_axes(&Axis::output),
                    channels_);
  holds =
      holds && term * error_of_term_ <= kMostWholeError * std::sqrt(all_results / double(results));
  for (int64_t i = 0; problem_.filters_are_inputs && i < problem_.input_channels() && holds; ++i) {
    const float* const peaks = input_peaks_.in(shared) + 2 * i;
    holds = is_within(kMostPixelError, std::pow(peaks[0], 2), std::pow(peaks[1], 2));
  }
  for (int64_t tap = 0; tap < taps_ && holds; ++tap) {
    holds = is_within(kMostPixelError, energy(tap * channels_, 1, channels_), all_sums);
  }
  for (int64_t channel = 0; channel < channels_ && holds; ++channel) {
    holds = is_within(kMostPixelError, energy(channel, channels_, taps_),
                      double(taps_) * energy(results + channel, 1, 1));
  }
  return holds;
}

}  // namespace tilefold::impl::conv
