// A sample's pixels are cut into pieces, which a kernel measures. Pieces are combined into slices,
// and slices and channels into groups. The shape alone fixes all of these, and so the bits.
#include "ops/norm/coefficients.hpp"

#include <cmath>
#include <memory>

#include "ops/core/pieces.hpp"
#include "ops/norm/moments.hpp"
#include "ops/norm/parameters.hpp"
#include "ops/norm/tasks.hpp"

namespace tilefold::impl::norm {
namespace {

class CoefficientsPlan final : public Plan {
 public:
  CoefficientsPlan(const Call& call, int64_t groups, float epsilon, const Cpu& cpu)
      : Plan(workers_for(values_read(call), call.resources)),
        cut_(call.input.shape),
        group_channels_(groups == 0 ? 1 : cut_.channels / groups),
        epsilon_(epsilon),
        slices_(std::min(kMostSlices, ceil_div(cut_.pieces, kPiecesOfSlice))),
        moments_(scratch_.shared.add<Moments>(cut_.samples * slices_ * cut_.channels)) {
    if (!call.operands.empty()) return;
    const bool prefetches = values_read(call) * size_of(call.input.type) > cpu.tuning.l2_bytes;
    meter_.emplace(call.input, cut_.band, prefetches, cpu.target, scratch_.each);
    measured_ = scratch_.each.add<float>(kMomentPlanes * cut_.band);
  }

  Explanation explain() const override {
    return {{!meter_            ? "given moments"
             : meter_->stages() ? "moments staged"
                                : "moments",
             concat(cut_.pieces, " pieces in ", slices_, " slices")},
            "The shape and the layout decide."};
  }

 private:
  static constexpr int64_t kPiecesOfSlice = 8;
  static constexpr int64_t kMostSlices = 64;

  static int64_t values_read(const Call& call) {
    return (call.operands.empty() ? call.input : call.operands[0]).shape.elements();
  }

  void compute(const Run& run) const override {
    const Point slices{1, cut_.samples, slices_, cut_.bands()};
    share_out(run, volume(slices), values_read(run.call), [&](std::byte* own, int64_t i) {
      const auto [unused, sample, slice, band] = unravel(i, slices);
      combine_pieces(run, sample, slice, cut_.channels_of(band), own);
    });
    const int64_t groups = cut_.channels / group_channels_;
    share_out(run, cut_.samples * groups, cut_.samples * cut_.channels * (slices_ + 1),
              [&](std::byte* /*own*/, int64_t i) {
                finish(run, i / groups, nth_block(cut_.channels, group_channels_, i % groups));
              });
  }

  template <class Work>
  void share_out(const Run& run, int64_t count, int64_t values, const Work& work) const {
    for_each_item(scratch_, run.team, run.shared, count, values, work);
  }

  Moments* moments_of(const Run& run, int64_t sample, int64_t slice) const {
    return moments_.in(run.shared) + (sample * slices_ + slice) * cut_.channels;
  }

  // Gives the pixels of some pieces.
  double count_of(Range pieces) const {
    return static_cast<double>(cut_.pixels_of(pieces.end - 1).end -
                               cut_.pixels_of(pieces.begin).begin);
  }

  void combine_pieces(const Run& run, int64_t sample, int64_t slice, Range channels,
                      std::byte* own) const {
    Moments* const totals = moments_of(run, sample, slice) + channels.begin;
    std::uninitialized_fill_n(totals, channels.size(), Moments{});
    const Range pieces = nth_share(cut_.pieces, slices_, slice);
    const int64_t plane = meter_ ? cut_.band : cut_.channels;
    for (int64_t piece = pieces.begin; piece < pieces.end; ++piece) {
      if (piece % 64 == 63 && is_interrupted()) return;
      const int64_t index = sample * cut_.pieces + piece;
      const int64_t next = std::min(index + 1, cut_.count() - 1);
      float* const found = meter_ ? measured_.in(own)
                                  : static_cast<float*>(run.call.operands[0].data) +
                                        cut_.table_offset(index) + channels.begin;
      if (meter_) meter_->measure(run.call.input.data, index, next, channels, found, own);
      const double share = count_of({piece, piece + 1}) / count_of({pieces.begin, piece + 1});
      for (int64_t i = 0; i < channels.size(); ++i) {
        const double mean =
            double{found[kPivotPlane * plane + i]} + found[kOffsetPlane * plane + i];
        const double deviation = found[kDeviationPlane * plane + i];
        totals[i].add({mean, deviation * deviation}, share);
      }
    }
  }

  void finish(const Run& run, int64_t sample, Range group) const {
    Moments total;
    double count = 0;
    for (int64_t slice = 0; slice < slices_; ++slice) {
      const double pixels = count_of(nth_share(cut_.pieces, slices_, slice));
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
      int64_t index = sample * cut_.channels + channel;
      for (const double value : {double{center}, scale, shift}) {
        write_value(moved(run.call.output.data, index * kFloatBytes), Type::f32,
                    static_cast<float>(value));
        index += cut_.samples * cut_.channels;
      }
    }
  }

  PieceCut cut_;
  int64_t group_channels_;
  float epsilon_;
  int64_t slices_;
  Slot<Moments> moments_;  // In the order [sample][slice][channel].
  std::optional<PieceMeter> meter_;
  Slot<float> measured_;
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

int Coefficients::variant_of(const Call& call) const {
  call.quantization.require_none();
  if (call.operands.size() > 1)
    refuse("the call has ", call.operands.size(), " operands, but it takes one at most");
  return 0;
}

std::unique_ptr<Plan> Coefficients::make_plan(const Call& call, int /*variant*/,
                                              const Cpu& cpu) const {
  const Shape shape = output_shape(call.input.shape);
  require_real(call.input, "the input");
  require_dense_floats(call.output, shape, "the output");
  require_scale_and_shift(call, {1, {shape[2]}});
  for (const Tensor& table : call.operands) {
    require_dense_floats(table, PieceCut(call.input.shape).table_shape(), "the table of moments");
  }
  if (shape.elements() == 0) return make_idle_plan();
  return std::make_unique<CoefficientsPlan>(call, groups_, epsilon_, cpu);
}

}  // namespace tilefold::impl::norm
