// With v = u + the statistics' shift as the normalised input, and means over a group,
//
//   grad_input = gain * (g * scale - mean(g * scale) - v * mean(g * scale * v))
//
// The sums of g and g * u are f32 within a piece, and f64 over pieces, slices and samples. The
// shape alone fixes those, and so the bits.
#include "ops/norm/training/plans.hpp"

#include <cstring>
#include <memory>

#include "ops/norm/tasks.hpp"
#include "ops/norm/training/pieces.hpp"

namespace tilefold::impl::norm {
namespace {

double read_parameter(const std::optional<Tensor>& tensor, int64_t channel, double absent) {
  if (!tensor) return absent;
  return read_value(moved(tensor->data, channel * tensor->strides[0] * size_of(tensor->type)),
                    tensor->type);
}

bool has_contiguous_pixels(const Tensor& tensor) {
  const FlatAxes pixels(tensor, axes_in({2, tensor.shape.rank}));
  return tensor.block == 1 && pixels.is_one_run() && pixels.stride() == 1 &&
         pixels.count() >= kLineFloats;
}

// The part that both passes share: the table, and the map by it.
class TablePlan : public Plan {
 public:
  Explanation explain() const override {
    const bool is_staged = x_.is_staged() || grad_.is_staged() || result_.is_staged();
    const char* const of_pixels = is_staged ? "map of staged pixels" : "map of pixels";
    return {{maps_channels_ ? "map of channels" : of_pixels}, "The layouts decide."};
  }

 protected:
  TablePlan(const Call& call, const Cpu& cpu)
      : Plan(workers_for(call.input.shape.elements(), call.resources)),
        cut_(call.input.shape),
        bands_(cut_.bands()),
        x_(call.input_values(), false, cut_.band, cpu.target, scratch_.each),
        grad_(grad_of(call), false, cut_.band, cpu.target, scratch_.each),
        result_(call.result(), true, cut_.band, cpu.target, scratch_.each),
        table_(scratch_.shared.add<float>(
            capped_product(cut_.samples * bands_, kTablePlanes * cut_.band))),
        maps_channels_(has_contiguous_pixels(call.input) && has_contiguous_pixels(call.output) &&
                       has_contiguous_pixels(call.input_values())) {
    if (maps_channels_) {
      const Streams streams{
          {call.input_values().type}, {call.output.type}, {call.result().type}, cut_.band};
      maps_.cover(cut_.pixels, kValuesOfTask, [&](int64_t pixels) {
        return generate_map_of_channel(cpu.target, call.pass, streams, pixels);
      });
    } else {
      const Streams streams{x_.stream(), grad_.stream(), result_.stream(), cut_.band};
      maps_.cover(cut_.channels, cut_.band, [&](int64_t channels) {
        return generate_map_of_pixels(cpu.target, call.pass, streams, channels);
      });
    }
  }

  // Calls work(a worker's scratch, point) for each point of a grid that has `values` in all.
  template <class Work>
  void share_out(const Run& run, const Point& grid, int64_t values, const Work& work) const {
    for_each_item(scratch_, run.team, run.shared, volume(grid), values,
                  [&](std::byte* own, int64_t i) { work(own, unravel(i, grid)); });
  }

  // Calls work(sample, channel) for all of them. Each counts as much as a cache line of values.
  template <class Work>
  void for_each_channel(const Run& run, const Work& work) const {
    share_out(run, {1, 1, cut_.samples, bands_}, cut_.samples * cut_.channels * kLineFloats,
              [&](std::byte* /*own*/, const Point& at) {
                const Range channels = cut_.channels_of(at[3]);
                for (int64_t i = channels.begin; i < channels.end; ++i) work(at[2], i);
              });
  }

  // Gives a channel's center, gain and shift.
  std::array<double, 3> statistics_of(const Run& run, int64_t sample, int64_t channel) const {
    std::array<double, 3> found{};
    for (int i = 0; i < 3; ++i) {
      const int64_t index = (i * cut_.samples + sample) * cut_.channels + channel;
      float value = 0;
      std::memcpy(&value, moved(run.call.operands[kStatistics].data, index * kFloatBytes),
                  sizeof value);
      found[i] = value;
    }
    return found;
  }

  // The table is in the order [sample][band][plane][channel].
  float* table_at(const Run& run, int64_t sample, int64_t channel) const {
    const int64_t band = quotient(channel, cut_.band);
    return table_.in(run.shared) + (sample * bands_ + band) * kTablePlanes * cut_.band + channel -
           band * cut_.band;
  }

  // Sets a channel's coefficients, from the plane `first` on.
  void set(const Run& run, int64_t sample, int64_t channel, int first,
           std::initializer_list<double> values) const {
    float* const table = table_at(run, sample, channel);
    for (const double value : values) table[first++ * cut_.band] = static_cast<float>(value);
  }

  Piece piece_at(int64_t sample, int64_t piece, int64_t band) const {
    return {sample, nth_block(cut_.pixels, PieceCut::kPixels, piece), cut_.channels_of(band)};
  }

  PieceArguments arguments_of(const Run& run, const Piece& piece, void* result,
                              std::byte* own) const {
    void* const x = x_.open(run.call.input_values().data, piece, own);
    return {x,
            run.call.pass == Pass::forward ? x : grad_.open(run.call.output.data, piece, own),
            result,
            table_at(run, piece.sample, piece.channels.begin),
            piece.pixels.size() / kPieceStep,
            piece.pixels.size() % kPieceStep};
  }

  void map(const Run& run) const {
    if (maps_channels_) return map_channels(run);
    share_out(run, {1, cut_.samples, cut_.pieces, bands_}, run.call.input.shape.elements(),
              [&](std::byte* own, const Point& at) {
                const Piece piece = piece_at(at[1], at[2], at[3]);
                void* const data = run.call.result().data;
                maps_[piece.channels.size()](
                    arguments_of(run, piece, result_.open(data, piece, own), own));
                result_.close(data, piece, own);
              });
  }

  PieceCut cut_;
  int64_t bands_;
  PieceAccess x_;
  PieceAccess grad_;

 private:
  // The forward pass reads no gradient, so it gets one that needs no staging.
  static Tensor grad_of(const Call& call) {
    return call.pass == Pass::forward ? Tensor::dense(nullptr, call.input.shape, 1) : call.output;
  }

  void map_channels(const Run& run) const {
    const Call& call = run.call;
    share_out(run, {1, cut_.samples, cut_.channels, ceil_div(cut_.pixels, kValuesOfTask)},
              call.input.shape.elements(), [&](std::byte* /*own*/, const Point& at) {
                const Range pixels = nth_block(cut_.pixels, kValuesOfTask, at[3]);
                const auto in = [&](const Tensor& tensor) {
                  const int64_t start = at[1] * tensor.strides[0] + at[2] * tensor.strides[1];
                  return moved(tensor.data, (start + pixels.begin) * size_of(tensor.type));
                };
                maps_[pixels.size()]({in(call.input_values()), in(call.output), in(call.result()),
                                      table_at(run, at[1], at[2]), 0, 0});
              });
  }

  PieceAccess result_;
  Slot<float> table_;
  bool maps_channels_;  // Whether each channel is contiguous, so that the map needs no staging.
  BySize<PieceKernel> maps_;
};

class ForwardPlan final : public TablePlan {
 public:
  ForwardPlan(const Call& call, const Coefficients& coefficients, const Cpu& cpu)
      : TablePlan(call, cpu),
        measurement_(coefficients.plan_for(measuring(call))),
        room_(scratch_.shared.add<std::byte>(measurement_->scratch().bytes())) {}

 private:
  static Call measuring(const Call& call) {
    return {.input = call.input, .output = call.operands[kStatistics], .resources = call.resources};
  }

  void compute(const Run& run) const override {
    Call call = measuring(run.call);
    call.resources.scratch.emplace(room_.in(run.shared), measurement_->scratch().bytes());
    measurement_->run(call, {});
    for_each_channel(run, [&](int64_t sample, int64_t channel) {
      const auto [center, gain, shift] = statistics_of(run, sample, channel);
      const double scale = read_parameter(run.call.weights, channel, 1);
      set(run, sample, channel, kTableCenter,
          {center, gain * scale, shift * scale + read_parameter(run.call.bias, channel, 0)});
    });
    map(run);
  }

  std::unique_ptr<Plan> measurement_;
  Slot<std::byte> room_;  // The measurement's scratch.
};

class BackwardPlan final : public TablePlan {
 public:
  BackwardPlan(const Call& call, int64_t groups, const Cpu& cpu)
      : TablePlan(call, cpu),
        groups_(groups),
        slices_(std::min(kMostSlices, ceil_div(cut_.pieces, kPiecesOfSlice))),
        sums_(scratch_.shared.add<Sums>(capped_product(cut_.samples * cut_.channels, slices_))),
        piece_sums_(scratch_.each.add<float>(2 * cut_.band)),
        add_up_(cut_.channels, cut_.band, [&](int64_t channels) {
          return generate_gradient_sums(cpu.target, {x_.stream(), grad_.stream(), {}, cut_.band},
                                        channels);
        }) {}

 private:
  static constexpr int64_t kPiecesOfSlice = 8;
  static constexpr int64_t kMostSlices = 64;

  // The sums of g and of its product with u or v.
  struct Sums {
    double plain = 0;
    double weighted = 0;

    void add(const Sums& other, double factor = 1) {
      plain += factor * other.plain;
      weighted += factor * other.weighted;
    }
  };

  void compute(const Run& run) const override {
    for_each_channel(run, [&](int64_t sample, int64_t channel) {
      const auto [center, gain, shift] = statistics_of(run, sample, channel);
      set(run, sample, channel, kTableCenter, {center, gain});
    });
    share_out(run, {1, cut_.samples, slices_, bands_}, run.call.input.shape.elements(),
              [&](std::byte* own, const Point& at) { add_slice(run, at[1], at[2], at[3], own); });
    const int64_t finishing = cut_.samples * cut_.channels * (slices_ + kLineFloats);
    share_out(run, {1, 1, cut_.samples, groups_}, finishing,
              [&](std::byte* /*own*/, const Point& at) {
                finish_group(run, at[2], nth_share(cut_.channels, groups_, at[3]));
              });
    share_out(run, {1, 1, 1, cut_.channels}, finishing,
              [&](std::byte* /*own*/, const Point& at) { finish_parameters(run, at[3]); });
    map(run);
  }

  Sums* sums_of(const Run& run, int64_t sample, int64_t slice) const {
    return sums_.in(run.shared) + (sample * slices_ + slice) * cut_.channels;
  }

  void add_slice(const Run& run, int64_t sample, int64_t slice, int64_t band,
                 std::byte* own) const {
    const Range channels = cut_.channels_of(band);
    Sums* const totals = sums_of(run, sample, slice) + channels.begin;
    std::uninitialized_fill_n(totals, channels.size(), Sums{});
    float* const found = piece_sums_.in(own);
    const Range pieces = nth_share(cut_.pieces, slices_, slice);
    for (int64_t piece = pieces.begin; piece < pieces.end; ++piece) {
      if (piece % 64 == 63 && is_interrupted()) return;
      std::fill_n(found, 2 * cut_.band, 0.F);
      add_up_[channels.size()](arguments_of(run, piece_at(sample, piece, band), found, own));
      for (int64_t i = 0; i < channels.size(); ++i) totals[i].add({found[i], found[cut_.band + i]});
    }
  }

  // Leaves each channel's whole sums, of g and g * v, in the first slice, and completes the table.
  void finish_group(const Run& run, int64_t sample, Range group) const {
    const auto [center, gain, shift] = statistics_of(run, sample, group.begin);
    const auto count = static_cast<double>(group.size() * cut_.pixels);
    Sums means;
    for (int64_t channel = group.begin; channel < group.end; ++channel) {
      Sums& total = sums_of(run, sample, 0)[channel];
      for (int64_t i = 1; i < slices_; ++i) total.add(sums_of(run, sample, i)[channel]);
      total.weighted += shift * total.plain;
      means.add(total, read_parameter(run.call.weights, channel, 1) / count);
    }
    for (int64_t channel = group.begin; channel < group.end; ++channel) {
      set(run, sample, channel, kTableOffset,
          {-gain * (means.plain + shift * means.weighted), -gain * means.weighted,
           gain * read_parameter(run.call.weights, channel, 1)});
    }
  }

  void finish_parameters(const Run& run, int64_t channel) const {
    Sums total;
    for (int64_t i = 0; i < cut_.samples; ++i) total.add(sums_of(run, i, 0)[channel]);
    write_parameter(run.call.operands[kGradScale], channel, total.weighted);
    write_parameter(run.call.operands[kGradShift], channel, total.plain);
  }

  int64_t groups_;
  int64_t slices_;
  Slot<Sums> sums_;  // In the order [sample][slice][channel].
  Slot<float> piece_sums_;
  BySize<PieceKernel> add_up_;
};

}  // namespace

std::unique_ptr<Plan> make_forward_plan(const Call& call, const Coefficients& coefficients,
                                        const Cpu& cpu) {
  return std::make_unique<ForwardPlan>(call, coefficients, cpu);
}

std::unique_ptr<Plan> make_backward_plan(const Call& call, int64_t groups, const Cpu& cpu) {
  return std::make_unique<BackwardPlan>(call, groups, cpu);
}

}  // namespace tilefold::impl::norm
