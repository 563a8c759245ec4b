// A sample's pixels are cut into pieces, which a kernel measures. Pieces are combined into slices,
// and slices and channels into groups. The shape alone fixes all of these, and so the bits.
#include "ops/norm/coefficients.hpp"

#include <cmath>
#include <memory>

#include "kernels/common/moments.hpp"
#include "ops/core/flat_axes.hpp"
#include "ops/core/staging.hpp"
#include "ops/norm/moments.hpp"
#include "ops/norm/parameters.hpp"

namespace tilefold::impl::norm {
namespace {

// The pieces of a tensor. One whose channels are not contiguous, or whose pixels are not evenly
// spaced, passes through scratch.
class TensorPieces {
 public:
  static constexpr int64_t kPixels = 128;

  TensorPieces(const Tensor& input, int64_t band, const Cpu& cpu, ScratchLayout& layout)
      : pixels_(input, axes_in({2, input.shape.rank})),
        strides_(strides_of(input)),
        band_(band),
        moments_(layout.add<float>(kMomentPlanes * band)) {
    const int64_t channels = input.shape[1];
    MomentsShape shape{.strides = {0, 0, pixels_.stride()}, .type = input.type, .plane = band};
    if (strides_.has_contiguous_channels() && pixels_.is_one_run()) {
      shape.prefetches = input.shape.elements() * size_of(input.type) > cpu.tuning.l2_bytes;
    } else {
      pitch_ = spread_stride(band);
      buffer_ = layout.add<float>(std::min(kPixels, pixels_.count()) * pitch_);
      Strides from = strides_;
      from.pixel = {0, 0, 0, pixels_.stride()};
      staging_ = Staging(from, {.pixel = {0, 0, 0, pitch_}}, {{channels, band}},
                         std::clamp<int64_t>(pixels_.run_length(), 1, kPixels), cpu.target);
      shape = {.strides = {0, 0, pitch_}, .plane = band};
    }
    kernels_.cover(channels, band, [&](int64_t count) {
      shape.channels = count;
      return MomentsKernel(cpu.target, shape);
    });
  }

  int64_t count() const { return ceil_div(pixels_.count(), kPixels); }
  int64_t plane() const { return band_; }
  const char* name() const { return staging_ ? "moments staged" : "moments"; }

  const float* moments(const void* input, int64_t sample, int64_t piece, Range channels,
                       std::byte* own) const {
    const void* const start = strides_.at(input, {sample}, channels.begin);
    const auto at = [&](int64_t pixel) {
      return moved(start, pixels_.offset(pixel) * size_of(strides_.type));
    };
    const Range pixels = nth_block(pixels_.count(), kPixels, piece);
    float* const buffer = buffer_.in(own);
    if (staging_) {
      pixels_.for_each_run(pixels, [&](Range run) {
        staging_->copy(at(run.begin), buffer + (run.begin - pixels.begin) * pitch_,
                       {1, 1, 1, run.size()}, channels);
      });
    }
    kernels_[channels.size()](staging_ ? buffer : at(pixels.begin), {1, 1, pixels.size()},
                              moments_.in(own), at(std::min(pixels.end, pixels_.count() - 1)));
    return moments_.in(own);
  }

 private:
  FlatAxes pixels_;
  Strides strides_;
  int64_t band_;
  Slot<float> moments_;
  int64_t pitch_ = 0;
  Slot<float> buffer_;
  std::optional<Staging> staging_;
  BySize<MomentsKernel> kernels_;
};

// Fewer values than this are not worth waking a thread for, or making a task of.
constexpr int64_t kValuesOfTask = 32 << 10;

template <class Pieces>
class CoefficientsPlan final : public Plan {
 public:
  CoefficientsPlan(const Call& call, int64_t groups, float epsilon, const Cpu& cpu)
      : Plan(static_cast<int>(std::clamp<int64_t>(call.input.shape.elements() / kValuesOfTask, 1,
                                                  call.resources.executor.workers))),
        samples_(call.output.shape[1]),
        channels_(call.output.shape[2]),
        group_channels_(groups == 0 ? 1 : channels_ / groups),
        epsilon_(epsilon),
        band_(round_up(even_block(channels_, MomentsKernel::kMostChannels), kLineFloats)),
        pieces_(call.input, band_, cpu, scratch_.each),
        slices_(std::min(kMostSlices, ceil_div(pieces_.count(), kPiecesOfSlice))),
        moments_(scratch_.shared.add<Moments>(samples_ * slices_ * channels_)),
        counts_(scratch_.shared.add<double>(slices_)) {}

  Explanation explain() const override {
    return {{pieces_.name(), concat(pieces_.count(), " pieces in ", slices_, " slices")},
            "The shape and the layout decide."};
  }

 private:
  static constexpr int64_t kPiecesOfSlice = 8;
  static constexpr int64_t kMostSlices = 64;

  void compute(const Run& run) const override {
    const Point slices{1, samples_, slices_, ceil_div(channels_, band_)};
    share_out(run, volume(slices), run.call.input.shape.elements(), [&](std::byte* own, int64_t i) {
      const auto [unused, sample, slice, band] = unravel(i, slices);
      measure(run, sample, slice, nth_block(channels_, band_, band), own);
    });
    const int64_t groups = channels_ / group_channels_;
    share_out(run, samples_ * groups, samples_ * channels_ * (slices_ + 1),
              [&](std::byte* /*own*/, int64_t i) {
                finish(run, i / groups, nth_block(channels_, group_channels_, i % groups));
              });
  }

  // Calls work(a worker's scratch, item) for each of `count` items, which have `values` in all.
  template <class Work>
  void share_out(const Run& run, int64_t count, int64_t values, const Work& work) const {
    if (count == 0) return;
    const int64_t per_task = ceil_div(kValuesOfTask, ceil_div(values, count));
    scratch_.for_each_task(run.team, run.shared, ceil_div(count, per_task),
                           [&](std::byte* own, int64_t task) {
                             const Range items = nth_block(count, per_task, task);
                             for (int64_t i = items.begin; i < items.end; ++i) work(own, i);
                           });
  }

  Moments* moments_of(const Run& run, int64_t sample, int64_t slice) const {
    return moments_.in(run.shared) + (sample * slices_ + slice) * channels_;
  }

  void measure(const Run& run, int64_t sample, int64_t slice, Range channels,
               std::byte* own) const {
    Moments* const totals = moments_of(run, sample, slice) + channels.begin;
    std::uninitialized_fill_n(totals, channels.size(), Moments{});
    const Range range = nth_share(pieces_.count(), slices_, slice);
    const int64_t plane = pieces_.plane();
    double count = 0;
    for (int64_t piece = range.begin; piece < range.end; ++piece) {
      if (piece % 64 == 63 && is_interrupted()) return;
      const float* const found = pieces_.moments(run.call.input.data, sample, piece, channels, own);
      count += found[kCountPlane * plane];
      const double share = found[kCountPlane * plane] / count;
      for (int64_t i = 0; i < channels.size(); ++i) {
        const double mean =
            double{found[kPivotPlane * plane + i]} + found[kOffsetPlane * plane + i];
        const double deviation = found[kDeviationPlane * plane + i];
        totals[i].add({mean, deviation * deviation}, share);
      }
    }
    if (sample == 0 && channels.begin == 0) counts_.in(run.shared)[slice] = count;
  }

  void finish(const Run& run, int64_t sample, Range group) const {
    Moments total;
    double count = 0;
    for (int64_t slice = 0; slice < slices_; ++slice) {
      const double pixels = counts_.in(run.shared)[slice];
      for (int64_t channel = group.begin; channel < group.end; ++channel) {
        count += pixels;
        total.add(moments_of(run, sample, slice)[channel], pixels / count);
      }
    }
    const auto center = static_cast<float>(total.mean);
    const double inverse_deviation = 1 / std::sqrt(total.variance + epsilon_);
    for (int64_t channel = group.begin; channel < group.end; ++channel) {
      const auto read = [&](const std::optional<Tensor>& tensor, float absent) {
        return tensor ? read_value(moved(tensor->data, channel * kFloatBytes), Type::f32) : absent;
      };
      const double scale = read(run.call.weights, 1) * inverse_deviation;
      const double shift = read(run.call.bias, 0) - (total.mean - center) * scale;
      int64_t index = sample * channels_ + channel;
      for (const double value : {double{center}, scale, shift}) {
        write_value(moved(run.call.output.data, index * kFloatBytes), Type::f32,
                    static_cast<float>(value));
        index += samples_ * channels_;
      }
    }
  }

  int64_t samples_;
  int64_t channels_;
  int64_t group_channels_;
  float epsilon_;
  int64_t band_;  // The channels that are measured together.
  Pieces pieces_;
  int64_t slices_;
  Slot<Moments> moments_;  // In the order [sample][slice][channel].
  Slot<double> counts_;    // The pixels of each slice.
};

}  // namespace

Coefficients::Coefficients(int64_t groups, float epsilon, const Cpu& cpu)
    : Operation(cpu), groups_(groups), epsilon_(epsilon) {
  if (groups < 0) refuse("groups is ", groups, ", but it must not be negative");
  require_epsilon(epsilon);
  share_plans(groups, epsilon);
}

Shape Coefficients::output_shape(const Shape& input) const {
  if (input.rank < 2)
    refuse("the input has shape ", input, ", but it must have a batch and channels");
  if (groups_ > 0 && input[1] % groups_ != 0) {
    refuse("the input has ", input[1], " channels, but they must be a multiple of the ", groups_,
           " groups");
  }
  return {3, {3, input[0], input[1]}};
}

std::unique_ptr<Plan> Coefficients::make_plan(const Call& call, int /*variant*/,
                                              const Cpu& cpu) const {
  const Shape shape = output_shape(call.input.shape);
  require_real(call.input, "the input");
  require_dense_floats(call.output, shape, "the output");
  require_scale_and_shift(call, {1, {shape[2]}});
  if (shape.elements() == 0) return make_idle_plan();
  return std::make_unique<CoefficientsPlan<TensorPieces>>(call, groups_, epsilon_, cpu);
}

}  // namespace tilefold::impl::norm
