#include "ops/conv/quantizer.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/float_mode.hpp"
#include "ops/conv/weights/split_pairs.hpp"

namespace tilefold::impl::conv {
namespace {

// These are the operands of the added post-ops. They end the epilogue's tensors, in this order.
enum Factor { kSumScale, kOutputScale, kOutputZeroPoint, kFactors };

std::array<bool, kFactors> factors_of(const Quantizations& given) {
  return {!given.input.scales.empty() || !given.weights.scales.empty(),
          !given.output.scales.empty(), !given.output.zero_points.empty()};
}

// Sets each channel's entry to function(v), where v is the channel's own value, the common one, or
// `absent` if there is none.
template <class T, class Function>
void spread(std::span<const T> given, T absent, std::span<float> values, const Function& function) {
  if (given.size() > 1) {
    std::ranges::transform(given, values.begin(), function);
  } else {
    std::ranges::fill(values, function(given.empty() ? absent : given[0]));
  }
}

}  // namespace

void Quantizer::require_counts(const Problem& problem, const Quantizations& given) {
  if (given.input.scales.size() > 1) {
    refuse("the input has ", given.input.scales.size(),
           " scales, but a convolution takes one for all its channels");
  }
  if (!given.weights.zero_points.empty()) {
    refuse("the weights have zero points, but only the input and the output may");
  }
  given.input.require_counts(problem.input_channels(), "the input");
  given.weights.require_counts(problem.output_channels(), "the weight tensor");
  given.output.require_counts(problem.output_channels(), "the output");
}

int Quantizer::variant(const Quantizations& given) {
  int bits = given.input.zero_points.empty() ? 0 : 1;
  for (const bool present : factors_of(given)) bits = 2 * bits + (present ? 1 : 0);
  return bits;
}

void Quantizer::add_steps(Problem& problem, const Quantizations& given) {
  problem.has_input_zero_points = !given.input.zero_points.empty();
  const std::array present = factors_of(given);
  for (int factor = 0; factor < kFactors; ++factor) {
    if (!present[factor]) continue;
    const PostOp step{.kind = factor == kOutputZeroPoint ? PostOpKind::add : PostOpKind::mul,
                      .tensor = static_cast<int>(problem.tensors.size())};
    problem.post_ops.insert(factor == kSumScale ? problem.post_ops.begin() : problem.post_ops.end(),
                            step);
    problem.tensors.emplace_back();
  }
}

Quantizer::Quantizer(const Problem& problem, const Panels& panels, Use use, ScratchLayout& layout)
    : panels_(use == Use::direct ? panels : panels.for_winograd()),
      axes_(problem.axes),
      taps_(problem.along_axes(&Axis::taps)),
      phases_(problem.phases_with_taps()),
      groups_(problem.groups),
      tensor_count_(std::ssize(problem.tensors)),
      offsets_inputs_(use == Use::direct && panels.product == Product::s16),
      pads_(use == Use::direct ? panels.compensates : problem.has_input_zero_points),
      shift_(use == Use::direct && problem.input.type != byte_type(panels.product) ? 128 : 0),
      factors_(layout.add<float>(kFactors * round_up(panels.channels, kLineFloats))) {
  if (offsets_inputs_) offsets_ = layout.add<int32_t>(problem.input_channels());
  if (pads_) padding_ = layout.add<uint8_t>(groups_ * panels_.group_words * panels_.in_word);
  if (!panels_.compensates) return;
  starts_ = layout.add<int32_t>(capped_product(1 + volume(phases_), panels.total_width()));
}

int64_t Quantizer::scratch_bytes(const Problem& problem, const Panels& panels) {
  ScratchLayout layout;
  for (const Use use : {Use::direct, Use::winograd}) Quantizer(problem, panels, use, layout);
  return layout.bytes();
}

void Quantizer::lay_out(Pointers& pointers, TensorPointers& tensors, std::byte* scratch) const {
  const Quantization& input = pointers.quantization->input;
  std::copy_n(pointers.tensors,
              tensor_count_ - std::ranges::count(factors_of(*pointers.quantization), true),
              tensors.begin());
  lay_out_post_ops(*pointers.quantization, tensors, scratch);
  pointers.tensors = tensors.data();
  if (offsets_inputs_) {
    int32_t* const offsets = offsets_.in(scratch);
    const int64_t channels = groups_ * panels_.group_inputs;
    std::fill_n(offsets, channels, -input.zero_point(0));
    std::ranges::transform(input.zero_points, offsets, std::negate());
    pointers.input_offsets = offsets;
  }
  if (pads_) {
    lay_out_padding(input, padding_.in(scratch));
    pointers.padding = padding_.in(scratch);
  }
  if (panels_.compensates) {
    lay_out_starts(pointers, starts_.in(scratch));
    pointers.starts = starts_.in(scratch);
  }
}

void Quantizer::lay_out_post_ops(const Quantizations& given, TensorPointers& tensors,
                                 std::byte* scratch) const {
  const KernelFloatMode mode;
  const std::array present = factors_of(given);
  int64_t tensor = tensor_count_ - std::ranges::count(present, true);
  const auto next = [&](Factor factor) {
    float* const values = factors_.in(scratch) + factor * round_up(panels_.channels, kLineFloats);
    tensors[tensor++] = values;
    return std::span(values, panels_.channels);
  };
  if (present[kSumScale]) {
    const float input = given.input.scale(0);
    spread(given.weights.scales, 1.F, next(kSumScale),
           [input](float scale) { return input * scale; });
  }
  if (present[kOutputScale]) {
    spread(given.output.scales, 1.F, next(kOutputScale), [](float scale) { return 1 / scale; });
  }
  if (present[kOutputZeroPoint]) {
    spread(given.output.zero_points, 0, next(kOutputZeroPoint),
           [](int32_t value) { return static_cast<float>(value); });
  }
}

void Quantizer::lay_out_padding(const Quantization& input, uint8_t* padding) const {
  const int64_t pixel = panels_.group_words * panels_.in_word;
  std::fill_n(padding, groups_ * pixel, input.zero_point(0) + shift_);
  for (int64_t i = 0; i < std::ssize(input.zero_points); ++i) {
    padding[i / panels_.group_inputs * pixel + i % panels_.group_inputs] =
        static_cast<uint8_t>(input.zero_points[i] + shift_);
  }
}

// Writes the values from which the sums start: minus the sums over a window of zero points, which
// takes the input's zero point out. They wrap around, as the kernels' sums do.
void Quantizer::lay_out_starts(const Pointers& pointers, int32_t* starts) const {
  const int64_t width = panels_.total_width();
  std::fill_n(starts, (1 + volume(phases_)) * width, 0);
  for (int64_t tap = 0; tap < volume(taps_); ++tap) {
    const Point place = unravel(tap, taps_);
    int64_t phase = 0;
    for (int i = 0; i < kAxes; ++i) phase = phase * phases_[i] + place[i] % axes_[i].taps_apart();
    subtract_tap(pointers, tap, reinterpret_cast<uint32_t*>(starts) + (1 + phase) * width);
  }
}

void Quantizer::subtract_tap(const Pointers& pointers, int64_t tap, uint32_t* starts) const {
  const int64_t width = panels_.total_width();
  const bool is_signed = byte_type(panels_.product) == Type::s8;
  const auto value_of = [=](uint8_t byte) { return is_signed && byte >= 128 ? byte - 256 : byte; };
  if (pointers.quantization->input.zero_points.size() <= 1) {
    const uint32_t zero = value_of(pointers.padding[0]);
    const int32_t* const sums = pointers.tap_sums + tap * width;
    for (int64_t i = 0; i < width; ++i) starts[i] -= zero * sums[i];
    return;
  }
  const int64_t words = panels_.group_words;
  const int64_t depth = panels_.depth(volume(taps_));
  for (int64_t index = 0; index < panels_.count(); ++index) {
    const Panel panel = panels_[index];
    const uint8_t* pixel = pointers.padding + panel.inputs.begin / panels_.group_inputs * words * 4;
    const Word* const piece = pointers.weights + panel.column * depth;
    const auto subtract = [&](int64_t word, const Word* row) {
      std::array<int, 4> zeros{};
      std::transform(pixel + 4 * word, pixel + 4 * (word + 1), zeros.begin(), value_of);
      for (int64_t first = 0; first < panel.width; first += panels_.lanes) {
        const auto* weights =
            reinterpret_cast<const int8_t*>(row + panels_.word_at(panel.width, depth, 0, first));
        for (int64_t i = first; i < first + panels_.lanes; ++i, weights += 4) {
          starts[panel.column + i] -= std::inner_product(zeros.begin(), zeros.end(), weights, 0);
        }
      }
    };
    for (int64_t word = 0; word < words; ++word) {
      subtract(word, piece + panels_.word_at(panel.width, depth, tap * words + word, 0));
    }
    for_each_extra_row(piece, panel, panels_, std::cref(subtract));  // A copy would be allocated.
  }
}

}  // namespace tilefold::impl::conv
