// Pooling on every back end, against PyTorch's loops in float64.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "ops/pool/kernel.hpp"
#include "ops/pool/layer.hpp"
#include "reference/guarded_buffer.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/laid_tensor.hpp"
#include "tests/support/property.hpp"
#include "tests/support/random_post_op.hpp"

namespace tilefold::impl::pool {
namespace {

using Values = std::vector<double>;  // In logical order.

// A tensor in a random layout. Without values, it is poison.
LaidTensor draw_tensor(const Shape& shape, Type type, const Values& values = {}) {
  Tensor tensor{nullptr, shape, {}, type};
  std::vector<int> inner_first(shape.rank);
  std::iota(inner_first.rbegin(), inner_first.rend(), 0);
  const int64_t layout = draw(0, 6);
  if (layout < 3) std::rotate(inner_first.begin(), inner_first.end() - 2, inner_first.end() - 1);
  if (layout == 4 || layout == 6) tensor.block = draw_from({8, 16});
  if (layout == 5) std::swap(inner_first[0], inner_first[draw(0, shape.rank - 1)]);
  int64_t span = tensor.block * (layout == 5 ? draw(1, 2) : 1);
  for (const int axis : inner_first) {
    tensor.strides[axis] = one_in(12) ? -span : span;
    span = span * ceil_div(shape[axis], axis == 1 ? tensor.block : 1) + (one_in(8) ? 1 : 0);
  }
  LaidTensor laid(tensor, one_in(2) ? LaidTensor::Edge::start : LaidTensor::Edge::end);
  if (!values.empty()) laid.store(values, type);
  return laid;
}

double rounded_to(Type type, double value) {
  uint32_t element = 0;
  write_value(&element, type, float(value));
  return read_value(&element, type);
}

double lowest_finite(Type type) {
  if (is_integer(type)) return double(values_of(type).begin);
  return type == Type::f16 ? -65504 : type == Type::bf16 ? -0x1.fep127 : -0x1.fffffep127;
}

struct Window {
  std::vector<int64_t> inputs;  // In row-major order.
  int64_t padded = 1;           // With the padding that it holds.
};

struct Example {
  Settings settings;
  Shape input;
  Shape output;
  std::vector<Window> windows;  // One for each output.

  // Extends the windows found so far by one more axis.
  void add_axis(int i) {
    const bool is_whole = settings.window[i] == kWholeAxis;
    const int64_t extent = input[i + 2];
    const int64_t taps = is_whole ? extent : settings.window[i];
    const int64_t stride = is_whole ? 1 : settings.stride[i];
    const int64_t end = extent + settings.padding_after[i];
    std::vector<int64_t> starts;
    for (int64_t start = -settings.padding_before[i];; start += stride) {
      const int64_t overhang = start + (taps - 1) * settings.dilation[i] + 1 - end;
      if (overhang > 0 && !(settings.ceil_mode && overhang < stride && start < extent)) break;
      starts.push_back(start);
    }
    output.extents[i + 2] = std::ssize(starts);
    for (const Window& outer : std::exchange(windows, {})) {
      for (const int64_t start : starts) {
        Window& window = windows.emplace_back(Window{{}, 0});
        for (int64_t tap = 0; tap < taps; ++tap) {
          if (start + tap * settings.dilation[i] < end) window.padded += outer.padded;
        }
        for (const int64_t row : outer.inputs) {
          for (int64_t tap = 0, x = start; tap < taps; ++tap, x += settings.dilation[i]) {
            if (0 <= x && x < extent) window.inputs.push_back(row * extent + x);
          }
        }
      }
    }
  }

  double divisor(const Window& window) const {
    return double(settings.kind == Kind::average ? std::ssize(window.inputs) : window.padded);
  }

  static int64_t winner(const Window& window, const Values& x) {
    int64_t best = window.inputs[0];
    for (const int64_t i : window.inputs) {
      if (x[i] > x[best] || std::isnan(x[i])) best = i;
    }
    return best;
  }

  Values forward(const Values& x, Type type) const {
    Values y;
    for (const Window& window : windows) {
      double sum = 0;
      for (const int64_t i : window.inputs) sum += x[i];
      if (settings.kind == Kind::max) {
        y.push_back(window.inputs.empty() ? lowest_finite(type) : x[winner(window, x)]);
      } else {
        y.push_back(window.inputs.empty() ? 0 : sum / divisor(window));
      }
    }
    return y;
  }

  Values backward(const Values& grad_y, const Values& x) const {
    Values grad_x(x.size());
    for (size_t o = 0; o < windows.size(); ++o) {
      if (settings.kind != Kind::max) {
        for (const int64_t i : windows[o].inputs) grad_x[i] += grad_y[o] / divisor(windows[o]);
      } else if (!windows[o].inputs.empty()) {
        grad_x[winner(windows[o], x)] += grad_y[o];
      }
    }
    return grad_x;
  }

  std::string text() const {
    const auto axes = [&](const Settings::PerAxis& v) {
      return Shape{input.rank - 2, {v[0], v[1], v[2]}};
    };
    return concat("kind ", int(settings.kind), " of ", input, ", window ", axes(settings.window),
                  ", stride ", axes(settings.stride), ", dilation ", axes(settings.dilation),
                  ", padding ", axes(settings.padding_before), axes(settings.padding_after),
                  ", ceil ", int{settings.ceil_mode});
  }
};

void find_windows(Example& example) {
  example.output = example.input;
  for (int64_t i = 0; i < example.input[0] * example.input[1]; ++i) {
    example.windows.push_back({{i}});
  }
  for (int i = 0; i < example.input.rank - 2; ++i) example.add_axis(i);
}

Example draw_example() {
  const int rank = int(draw_from({1, 2, 2, 2, 3}));
  Example example{
      {.kind = draw_from({Kind::max, Kind::max, Kind::average, Kind::average_with_padding}),
       .ceil_mode = one_in(3)},
      {rank + 2, {draw(1, 2), one_in(4) ? 4 * draw(5, 36) : draw(1, 20)}},
      {},
      {}};
  Settings& settings = example.settings;
  const int64_t longest = example.input[1] > 20 ? 5 : 11;
  for (int i = 0; i < rank; ++i) {
    int64_t& extent = example.input.extents[i + 2];
    extent = draw(1, rank == 1 ? 30 * longest : rank == 2 ? longest : longest / 2);
    settings.window[i] = settings.stride[i] = kWholeAxis;
    if (one_in(10)) continue;
    settings.window[i] = draw(1, rank < 3 && one_in(5) ? 24 / rank : 3);
    settings.stride[i] = draw(1, one_in(4) ? 6 : 2);
    settings.dilation[i] = one_in(4) ? draw(2, 4) : 1;
    const int64_t reach = (settings.window[i] - 1) * settings.dilation[i] + 1;
    settings.padding_before[i] = draw(0, one_in(6) ? 4 : std::min<int64_t>(reach / 2, 3));
    const int64_t missing = reach - extent - settings.padding_before[i];
    settings.padding_after[i] =
        std::max(draw(0, one_in(6) ? 4 : 1), missing + (missing > 0 ? draw(0, 3) : 0));
  }
  find_windows(example);
  return example;
}

// Draws an example with the small windows of networks, on images of several register tiles.
Example draw_tiled_example(Kind kind, int64_t most_channels) {
  const int rank = one_in(5) ? 1 : 2;
  Example example{{.kind = kind, .ceil_mode = one_in(2)},
                  {rank + 2, {draw(1, 2), draw(2, most_channels)}},
                  {},
                  {}};
  Settings& settings = example.settings;
  for (int i = 0; i < rank; ++i) {
    example.input.extents[i + 2] = i + 1 < rank ? draw(4, 24) : draw(20, rank == 1 ? 250 : 40);
    settings.window[i] = draw(2, 3);
    settings.stride[i] = draw(1, 2);
    settings.padding_before[i] = draw(0, settings.window[i] - 2);
    settings.padding_after[i] = settings.stride[i] == 1 ? draw(0, settings.window[i] - 2) : 0;
  }
  // With two taps, rounding up could leave a window a single input.
  settings.ceil_mode = settings.ceil_mode && settings.window[rank - 1] == 3;
  find_windows(example);
  return example;
}

// A dense tensor, in which each pixel's channels or each channel's pixels follow one another.
LaidTensor dense_tensor(const Shape& shape, bool channels_last, const Values& values = {}) {
  LaidTensor laid(channels_last ? Tensor::dense(nullptr, shape, 1) : Tensor::dense(nullptr, shape),
                  one_in(2) ? LaidTensor::Edge::start : LaidTensor::Edge::end);
  if (!values.empty()) laid.store(values, Type::f32);
  return laid;
}

// Draws whole numbers, whose sums are exact. In floating-point types they have many ties, and may
// include NaN and infinities.
Values draw_values(int64_t count, Type type, bool may_be_extreme) {
  std::minstd_rand random(draw(1, 1 << 20));
  const int64_t rarity = may_be_extreme && !is_integer(type) ? draw_from({0, 2, 30}) : 0;
  const bool is_wide = size_of(type) == 1 || (type == Type::s32 && may_be_extreme);
  const Range range = is_wide ? values_of(type) : Range{-4, 5};
  const std::array<double, 4> extremes{NAN, INFINITY, -INFINITY, -INFINITY};
  Values values(count);
  for (double& value : values) {
    value = double(range.begin + int64_t(random() * 3) % range.size());
    if (rarity > 0 && random() % rarity == 0) value = extremes[random() / 8 % 4];
  }
  return values;
}

Type draw_real() { return draw_from({Type::f32, Type::f32, Type::bf16, Type::f16}); }
Type draw_type() { return one_in(2) ? draw_real() : draw_from({Type::s8, Type::u8, Type::s32}); }

// Small caches and many workers make many blocks. The workers take turns, the last first.
Values run_cut_at_random(const Example& example, std::span<const PostOpSetting> post_ops,
                         const Target& target, Call call, const LaidTensor& result) {
  const Layer layer(
      example.settings, post_ops,
      {.target = target, .tuning = {.l2_bytes = draw_from({1 << 8, 1 << 14, 1 << 20})}});
  (call.pass == Pass::forward ? call.output : call.input) = result.tensor();
  call.resources.executor = {[](void*, int32_t count, Job job, void* argument) {
                               while (count > 0) job(argument, --count);
                             },
                             nullptr, int(draw(1, 3))};
  const reference::GuardedBuffer scratch(layer.scratch_bytes(call));
  call.resources.scratch = scratch.bytes();
  layer.run(call);
  const Values values = result.values();
  return result.was_written_cleanly() ? values : Values{};
}

std::string mismatch(const Example& example, const Values& got, const Values& wanted,
                     const std::function<bool(double, double)>& agree = std::equal_to<>()) {
  if (got.size() != wanted.size()) return example.text() + ": it wrote beside its result";
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::isnan(wanted[i]) ? std::isnan(got[i]) : agree(got[i], wanted[i])) continue;
    return concat(example.text(), ": element ", i, " is ", got[i], ", not ", wanted[i]);
  }
  return "";
}

class Pooling : public BackendTest {
 protected:
  static int cases() { return is_native() ? 300 : 40; }
};

TEST_P(Pooling, IsExactForwardInEveryTypeAndLayout) {
  check_property(cases(), [] {
    const Example example = draw_example();
    const bool is_max = example.settings.kind == Kind::max;
    const Type from = draw_type();
    const Type to = one_in(3) ? draw_type() : from;
    const Values x = draw_values(example.input.elements(), from, is_max || from != Type::s32);
    Values y = example.forward(x, from);
    if (!is_max || to != from) {
      for (double& value : y) value = rounded_to(to, value);
    }
    const LaidTensor input = draw_tensor(example.input, from, x);
    const Call call{.input = input.tensor()};
    return mismatch(
        example, run_cut_at_random(example, {}, GetParam(), call, draw_tensor(example.output, to)),
        y);
  });
}

TEST_P(Pooling, AppliesPostOps) {
  check_property(cases() / 3, [] {
    const Example example = draw_example();
    const Shape& shape = example.output;
    const Type type = draw_type();
    const Values x = draw_values(example.input.elements(), type, false);
    const Values before = draw_values(shape.elements(), Type::f32, false);
    const Values residual = draw_values(shape.elements(), type, false);
    const Values factors = draw_values(shape[1], Type::f32, false);
    std::vector<float> constant(factors.begin(), factors.end());
    const bool squashes = one_in(2);  // That post-op takes the most registers.
    std::vector<PostOpSetting> post_ops{
        {PostOpKind::clip, -100, 100},
        {PostOpKind::add},
        {PostOpKind::sum, 2},
        {PostOpKind::mul, 0, 0, Tensor::dense(constant.data(), {1, {shape[1]}})}};
    if (squashes) post_ops.push_back({PostOpKind::gelu_erf});

    Values y = example.forward(x, type);
    const int64_t pixels = shape.elements() / shape[0] / shape[1];
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      y[i] = (std::clamp(y[i], -100., 100.) + residual[i] + 2 * before[i]) *
             factors[i / pixels % shape[1]];
      if (squashes) y[i] *= (1 + std::erf(y[i] / std::sqrt(2.))) / 2;
    }
    const LaidTensor input = draw_tensor(example.input, type, x);
    const LaidTensor operand = draw_tensor(shape, type, residual);
    const Call call{.input = input.tensor(), .operands = {&operand.tensor(), 1}};
    return mismatch(
        example,
        run_cut_at_random(example, post_ops, GetParam(), call,
                          draw_tensor(shape, Type::f32, before)),
        y, [](double a, double b) { return std::abs(a - b) < 1e-6 * (200 + std::abs(b)); });
  });
}

TEST_P(Pooling, SendsGradientsWherePyTorchDoes) {
  check_property(cases(), [] {
    const Example example = draw_example();
    const bool is_max = example.settings.kind == Kind::max;
    const Type to = is_max ? draw_real() : Type::f32;
    const Values x = draw_values(example.input.elements(), Type::f32, true);
    const Values grad_y = draw_values(example.output.elements(), Type::f32, true);
    Values grad_x = example.backward(grad_y, x);
    for (double& value : grad_x) value = rounded_to(to, value);
    const LaidTensor input = draw_tensor(example.input, draw_real(), x);
    const LaidTensor gradient = draw_tensor(example.output, draw_real(), grad_y);
    const Call call{
        .pass = Pass::backward_data, .output = gradient.tensor(), .saved_input = input.tensor()};
    return mismatch(
        example, run_cut_at_random(example, {}, GetParam(), call, draw_tensor(example.input, to)),
        grad_x, [&](double a, double b) { return a == b || (!is_max && std::abs(a - b) < 1e-5); });
  });
}

TEST_P(Pooling, AddsInOneOrderWhateverTheLayoutsAndBlocks) {
  check_property(cases() / 3, [] {
    const Example example = draw_example();
    const bool is_forward = one_in(2);
    const auto fractions = [](const Shape& shape) {
      Values values = draw_values(shape.elements(), Type::s8, false);
      for (double& value : values) value /= 7;
      return values;
    };
    const Values x = fractions(example.input);
    const Values grad_y = fractions(example.output);
    const auto result = [&](const Target& target) {
      const LaidTensor input = draw_tensor(example.input, Type::f32, x);
      const LaidTensor gradient = draw_tensor(example.output, Type::f32, grad_y);
      const Call call = is_forward ? Call{.input = input.tensor()}
                                   : Call{.pass = Pass::backward_data,
                                          .output = gradient.tensor(),
                                          .saved_input = input.tensor()};
      return run_cut_at_random(example, {}, target, call,
                               draw_tensor(is_forward ? example.output : example.input, Type::f32));
    };
    const Values first = result(GetParam());
    return mismatch(example, first, result(plainest_target()));
  });
}

std::string plan_of(const Example& example, const Target& target, Call call,
                    const LaidTensor& result) {
  (call.pass == Pass::forward ? call.output : call.input) = result.tensor();
  return Layer(example.settings, {}, {target}).explain(call).plan.name;
}

bool same_bits(double a, double b) { return a == b && std::signbit(a) == std::signbit(b); }

// Sevenths round in every sum, and the zeros have both signs.
Values draw_inexact(const Shape& shape) {
  Values values = draw_values(shape.elements(), Type::f32, true);
  for (size_t i = 0; i < values.size(); ++i) values[i] /= i % 3 == 0 ? -7 : 7;
  return values;
}

TEST_P(Pooling, TakesChannelsFirstTensorsAsTheyAreWithTheSameBits) {
  check_property(cases() / 5, [] {
    const Example example = draw_tiled_example(
        draw_from({Kind::max, Kind::max, Kind::average, Kind::average_with_padding}), 3);
    const Values x = draw_inexact(example.input);
    const LaidTensor input = dense_tensor(example.input, false, x);
    const LaidTensor output = dense_tensor(example.output, false);
    const Call call{.input = input.tensor()};
    if (plan_of(example, GetParam(), call, output) != "fold planar") return example.text();
    const LaidTensor interleaved = dense_tensor(example.input, true, x);
    return mismatch(example, run_cut_at_random(example, {}, GetParam(), call, output),
                    run_cut_at_random(example, {}, GetParam(), {.input = interleaved.tensor()},
                                      dense_tensor(example.output, true)),
                    same_bits);
  });
}

TEST_P(Pooling, TilesAMaximumsGradientWithTheSameBits) {
  check_property(cases() / 5, [] {
    const Example example = draw_tiled_example(Kind::max, 19);
    const Values x = draw_inexact(example.input);
    const Values grad_y = draw_inexact(example.output);
    std::string plan;
    const auto result = [&](bool channels_last) {
      const LaidTensor input = dense_tensor(example.input, channels_last, x);
      const LaidTensor gradient = dense_tensor(example.output, channels_last, grad_y);
      const LaidTensor grad_x = dense_tensor(example.input, channels_last);
      const Call call{
          .pass = Pass::backward_data, .output = gradient.tensor(), .saved_input = input.tensor()};
      plan = plan_of(example, GetParam(), call, grad_x);
      return run_cut_at_random(example, {}, GetParam(), call, grad_x);
    };
    const Values wanted = result(false);
    const Values got = result(true);
    return plan == "gather tiled" ? mismatch(example, got, wanted, same_bits) : example.text();
  });
}

class PoolKernels : public BackendTest {};

// Registers are counted beforehand, and a kernel that runs out of them throws.
TEST_P(PoolKernels, HaveRegistersForEveryWindow) {
  constexpr int64_t kAny = PoolAxis::kAnyTaps;
  check_property(600, [] {
    const Fold fold = draw_from({Fold::max, Fold::mean, Fold::place_of_max, Fold::routed_sum});
    const int64_t rows = draw_from({kAny, draw(1, 4), draw(1, 16)});
    const int64_t shared = rows > 1 ? draw(0, rows - 1) : 0;
    PoolWindow window{.fold = fold,
                      .channels = draw(1, 16) * GetParam().lanes - 1,
                      .type = draw_real(),
                      .channel_stride = draw_from({int64_t{1}, int64_t{1} << 40}),
                      .axes = {{{draw_from({kAny, int64_t{1}})},
                                {.taps = rows, .shared_taps = shared},
                                {draw_from({kAny, draw(1, 2)})}}}};
    for (PoolAxis& axis : window.axes) axis.tap = axis.result = {kHuge, kHuge, 1};
    Epilogue epilogue{{},
                      {{kHuge, kHuge, 1, fold == Fold::place_of_max ? Type::f32 : draw_type()}}};
    if ((fold == Fold::max || fold == Fold::mean) && one_in(2)) {
      epilogue.post_ops = {{PostOpKind::sum},
                           {draw_post_op_kind(/*with_operand=*/false), 1, 0.25F}};
    }
    if (!can_share_rows(GetParam(), window, epilogue)) window.axes[1].shared_taps = 0;
    generate_pool(GetParam(), window, epilogue);
    return "";
  });
}

ON_ALL_BACKENDS(Pooling);
ON_NATIVE_BACKENDS(PoolKernels);

}  // namespace
}  // namespace tilefold::impl::pool
