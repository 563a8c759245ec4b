#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "reference/random.hpp"
#include "tests/support/case.hpp"
#include "tests/support/property.hpp"
#include "tests/support/random_post_op.hpp"

namespace tilefold::impl {
namespace {

Order draw_order() {
  return draw_from({Order::channels_last, Order::channels_last, Order::channels_last,
                    Order::channels_first, Order::channels_first, Order::channel_slice,
                    Order::every_other, Order::reversed});
}

Order draw_activation_order() {
  return one_in(5) ? draw_from({Order::blocked8, Order::blocked16}) : draw_order();
}

reference::ConvAxis draw_axis(int64_t longest, bool for_winograd, bool pointwise) {
  reference::ConvAxis axis{.input = draw(1, longest), .kernel = 1};
  int64_t after = 0;
  if (!pointwise) {
    axis.kernel = longest > 40 && one_in(4) ? draw(6, 40) : draw(1, 5);
    axis.stride = draw_from<int64_t>({1, 1, 1, 2, 2, 3, 9});
    axis.dilation = draw_from<int64_t>({1, 1, 1, 1, 2, 3, 11});
    if (for_winograd && one_in(3)) axis = {.input = axis.input, .kernel = 3};
    if (for_winograd && (axis.kernel < axis.stride || std::gcd(axis.stride, axis.dilation) > 1)) {
      axis.stride = 1;
    }
    axis.padding = one_in(6) ? draw(0, axis.window() + 2) : draw(0, 1) * (axis.window() / 2);
    after = one_in(4) ? draw(0, axis.window() + 2) : axis.padding;
  }
  axis.input = std::max(axis.input, axis.window() - axis.padding - after);
  axis.output = (axis.input + axis.padding + after - axis.window()) / axis.stride + 1;
  return axis;
}

void draw_channels(reference::ConvShape& shape, bool for_winograd) {
  int64_t inputs = one_in(8) ? draw(41, 260) : draw(1, 40);
  int64_t outputs = one_in(3) ? draw(33, 140) : draw(1, 32);
  if (!for_winograd && one_in(2)) {
    const int64_t kind = draw(0, 3);  // Depthwise, with a multiplier, narrow groups, wide groups.
    shape.groups = kind == 0 ? draw(2, 300) : draw(2, kind == 3 ? 3 : 40);
    inputs = kind < 2 ? 1 : draw(2, kind == 2 ? 8 : 24);
    outputs = kind == 0 ? 1 : draw(1, kind == 2 ? 8 : 36);
  }
  if (for_winograd && one_in(4)) shape.groups = draw(2, 3);
  if (one_in(8)) {  // For the dot kernel, in one direction or the other.
    shape.groups = std::min<int64_t>(shape.groups, 3);
    inputs = draw(16, 80);
    outputs = draw(1, 4);
    if (one_in(2)) std::swap(inputs, outputs);
  }
  shape.input_channels = shape.groups * inputs;
  shape.output_channels = shape.groups * outputs;
}

CasePostOp draw_post_op(const reference::Shape& output) {
  const PostOpKind kind = draw_post_op_kind(/*with_operand=*/one_in(2));
  CasePostOp op{one_in(8) ? PostOpKind::sum : kind, draw_from({0.F, 1.F, 0.25F, -2.F}),
                draw_from({0.5F, 6.F})};
  if (!takes_operand(op.kind)) return op;
  op.order = draw_activation_order();
  op.per_call = one_in(2);
  const int64_t form = draw(0, 4);
  if (form == 1) op.operand_shape = {output[1]};
  if (form > 1) op.operand_shape = output;
  if (form == 4) {
    for (int64_t& extent : op.operand_shape) extent = one_in(2) ? 1 : extent;
  }
  return op;
}

// Halves the largest extent until the reference is quick.
void shrink(reference::ConvShape& shape) {
  while (reference::element_count(shape.output()) * (shape.terms() + 30) +
             30 * reference::element_count(shape.input()) >
         2'000'000) {
    reference::ConvAxis& axis =
        *std::ranges::max_element(shape.axes, {}, &reference::ConvAxis::output);
    if (axis.output == 1) return;
    const int64_t after = axis.padding_after();
    const int64_t fewer = axis.output / 2;
    axis.output -= fewer;
    axis.input = std::max<int64_t>(1, axis.input - fewer * axis.stride);
    if (axis.padding_after() != after) axis.padding = std::min(axis.padding, axis.window() - 1);
    while (axis.padding_after() <= -axis.stride) --axis.input;
  }
}

Type draw_type() { return static_cast<Type>(draw(int(Type::f32), int(Type::s32))); }

int32_t draw_zero_point(Type type) {
  const Range values = size_of(type) == 1 ? values_of(type) : Range{-9, 10};
  return static_cast<int32_t>(draw(values.begin, values.end - 1));
}

// Draws the types of the bias and the post-ops, once the output's is known.
void draw_epilogue_types(CaseSpec& spec) {
  CaseTypes& types = spec.types;
  types.bias = draw_type();
  if (const Type sum = draw_type(); size_of(sum) == size_of(types.output)) types.sum = sum;
  for (CasePostOp& op : spec.post_ops) {
    if (takes_operand(op.kind)) op.type = draw_type();
    if (op.kind != PostOpKind::sum || one_in(2)) continue;
    op.zero_point = draw_zero_point(types.sum.value_or(types.output));
  }
}

// How many scales or zero points there are: none, a common one, or one for each channel.
int64_t draw_count(int64_t channels) { return draw_from<int64_t>({0, 1, channels}); }

std::vector<float> draw_scales(int64_t count, float typical) {
  reference::Random random(draw(0, 999));
  std::vector<float> scales(count);
  for (float& scale : scales) scale = typical * std::exp2(random.real());
  return scales;
}

std::vector<int32_t> draw_zero_points(int64_t count, Type type) {
  reference::Random random(draw(0, 999));
  std::vector<int32_t> values(count);
  for (int32_t& value : values) {
    value = static_cast<int32_t>(random.below(256)) - (type == Type::u8 ? 0 : 128);
  }
  return values;
}

}  // namespace

Cpu draw_small_cpu(const Target& target) {
  Cpu cpu{.target = target, .tuning = {.l2_bytes = draw_from<int64_t>({1 << 20, 32 << 10})}};
  cpu.tuning.avoids_rereading = target.lanes == 16 && draw(0, 1) == 1;
  cpu.tuning.stores_stall_fmas = cpu.tuning.prefetches_for_transforms = draw(0, 1) == 1;
  cpu.tuning.prefers_several_streams = draw(0, 1) == 1;
  return cpu;
}

void plant_non_finite(const reference::View& tensor) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  reference::Index index{};
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    index[axis] = draw(0, tensor.shape[axis] - 1);
  }
  tensor[index] = draw_from({std::numeric_limits<float>::quiet_NaN(), kInfinity, -kInfinity});
}

CaseSpec draw_case(bool for_winograd) {
  CaseSpec spec;
  spec.shape.batch = draw_from<int64_t>({1, 1, 2, 3});
  draw_channels(spec.shape, for_winograd);
  const int64_t rank = draw_from<int64_t>({1, 2, 2, 3});
  const bool pointwise = !for_winograd && one_in(6);
  for (int64_t i = 0; i < rank; ++i) {
    spec.shape.axes.push_back(draw_axis(rank == 1   ? 150
                                        : rank == 2 ? 30
                                                    : 7,
                                        for_winograd, pointwise));
  }
  const auto overlaps = [](const reference::ConvAxis& axis) { return axis.kernel > axis.stride; };
  while (for_winograd && std::ranges::none_of(spec.shape.axes, overlaps)) {
    spec.shape.axes[0] = draw_axis(7, true, false);
  }
  shrink(spec.shape);
  if (one_in(3)) {
    spec.shape.transposed = true;
    std::swap(spec.shape.input_channels, spec.shape.output_channels);
    for (reference::ConvAxis& axis : spec.shape.axes) axis = axis.swapped();
  }
  spec.bias = one_in(2);
  spec.input = draw_activation_order();
  spec.output = draw_activation_order();
  spec.weights = draw_order();
  spec.guard_start = one_in(3);
  for (int64_t left = one_in(12) ? 9 : draw_from<int64_t>({0, 0, 1, 2, 3}); left > 0; --left) {
    spec.post_ops.push_back(draw_post_op(spec.shape.output()));
  }
  return spec;
}

CaseSpec draw_real_case(bool for_winograd) {
  CaseSpec spec = draw_case(for_winograd);
  const auto draw_real = [] { return draw_from({Type::bf16, Type::f16, Type::f32}); };
  spec.types = {draw_real(), draw_real(), draw_real()};
  if (one_in(2)) spec.types = {Type::bf16, Type::bf16, draw_real()};  // It has its own products.
  draw_epilogue_types(spec);
  return spec;
}

CaseSpec draw_int8_case(bool for_winograd) {
  CaseSpec spec = draw_case(for_winograd);
  spec.types = {draw_from({Type::u8, Type::s8}), Type::s8, draw_type()};
  draw_epilogue_types(spec);
  draw_quantization(spec);
  return spec;
}

// With all their scales, most outputs lie within a byte's range and some saturate.
void draw_quantization(CaseSpec& spec) {
  const int64_t outputs = spec.shape.output_channels;
  const auto root = static_cast<float>(std::sqrt(spec.shape.terms()));
  spec.quantization = {{draw_scales(draw(0, 1), 0.5F),
                        draw_zero_points(draw_count(spec.shape.input_channels), spec.types.input)},
                       {draw_scales(draw_count(outputs), 0.005F / root), {}},
                       {draw_scales(draw_count(outputs), 0.7F),
                        draw_zero_points(draw_count(outputs), spec.types.output)}};
}

}  // namespace tilefold::impl
