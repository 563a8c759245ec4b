#include "tests/support/case.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "base/error.hpp"
#include "base/thread_pool.hpp"
#include "ops/conv/planning/explain.hpp"
#include "tests/support/internal.hpp"
#include "tests/support/property.hpp"

namespace tilefold::impl {
namespace {

bool has_sum(const CaseSpec& spec) {
  return std::ranges::count(spec.post_ops, PostOpKind::sum, &CasePostOp::kind) > 0;
}

Quantization to_quantization(const reference::Quantizer& values) {
  return {values.scales, values.zero_points};
}

}  // namespace

std::string CaseSpec::text() const {
  std::string text = concat(
      shape.transposed ? "transposed, " : "", "input ", to_shape(shape.input()), " weights ",
      to_shape(shape.weights()), " output ", to_shape(shape.output()), " orders ", int(input),
      int(weights), int(output), " types ", types.input, ":", types.weights, ":", types.output,
      bias ? concat(" bias ", types.bias) : "", types.sum ? concat(" sum ", *types.sum) : "");
  for (const reference::Quantizer& q :
       {quantization.input, quantization.weights, quantization.output}) {
    if (types.weights == Type::s8) text += concat(" q", q.scales.size(), ",", q.zero_points.size());
  }
  for (const reference::ConvAxis& axis : shape.axes) {
    text += concat(" s", axis.stride, "d", axis.dilation, "p", axis.padding);
  }
  for (const CasePostOp& op : post_ops) {
    text += concat(" op ", int(op.kind), to_shape(op.operand_shape), op.type);
  }
  return text;
}

CaseSpec spec_3x3(int64_t batch, int64_t inputs, int64_t outputs, int64_t size) {
  const reference::ConvAxis axis{.input = size, .output = size, .kernel = 3, .padding = 1};
  return {{batch, 1, inputs, outputs, {axis, axis}}};
}

// Products of the small integers have a root mean square of 7.5. Winograd's largest error may be
// five times its stated 2e-5 of a sum's root mean square.
double winograd_slack(int64_t terms) { return 1e-4 * 7.5 * std::sqrt(terms); }

void add_last_digit(const reference::View& tensor, Type type) {
  const float digit = type == Type::bf16 ? 0x1p-5F : type == Type::f16 ? 0x1p-8F : 0x1p-10F;
  reference::for_each_index(
      tensor.shape, [&](const reference::Index& i) { tensor[i] = std::floor(tensor[i]) + digit; });
}

bool same_values(const std::vector<double>& a, const std::vector<double>& b) {
  return std::ranges::equal(a, b, [](double x, double y) {
    return std::isnan(x) ? std::isnan(y) : x == y && std::signbit(x) == std::signbit(y);
  });
}

Case::Case(const CaseSpec& spec) : spec_(spec), arena_(spec.guard_start), reference_{spec.shape} {
  const CaseTypes& types = spec.types;
  output_ = arena_.make_tensor(spec.shape.output(), spec.output, types.output);
  if (has_sum(spec)) {
    old_output_ = arena_.make_tensor(spec.shape.output(), Order::channels_last,
                                     types.sum.value_or(types.output));
  }
  reference_.input = arena_.make_tensor(spec.shape.input(), spec.input, types.input);
  reference_.weights = arena_.make_tensor(spec.shape.weights(), spec.weights, types.weights);
  if (spec.bias) {
    reference_.bias = arena_.make_tensor({spec.shape.output_channels}, spec.weights, types.bias);
  }
  for (const CasePostOp& op : spec.post_ops) {
    reference::View operand = old_output_;
    if (takes_operand(op.kind)) operand = arena_.make_tensor(op.operand_shape, op.order, op.type);
    if (takes_operand(op.kind) && op.per_call) operands_.push_back(arena_.store(operand));
    const float beta = op.kind == PostOpKind::sum ? 0 : op.beta;
    reference_.post_ops.push_back(
        {static_cast<int32_t>(op.kind), op.alpha, beta, operand, op.zero_point});
  }
}

std::optional<Tensor> Case::stored_bias() const {
  return spec_.bias ? std::optional(arena_.store(reference_.bias)) : std::nullopt;
}

std::unique_ptr<conv::Layer> Case::make_layer(const Cpu& cpu, bool winograd,
                                              const std::vector<PostOpSetting>& prologue) const {
  conv::Settings settings =
      settings_of(spec_.shape, winograd ? conv::Algorithm::winograd : conv::Algorithm::automatic);
  settings.prologue = prologue;
  for (size_t i = 0; i < spec_.post_ops.size(); ++i) {
    const CasePostOp& op = spec_.post_ops[i];
    PostOpSetting& setting =
        settings.post_ops.emplace_back(PostOpSetting{op.kind, op.alpha, op.beta});
    if (takes_operand(op.kind) && !op.per_call) {
      setting.operand = arena_.store(reference_.post_ops[i].operand);
    }
    if (op.kind == PostOpKind::sum) setting.sum_type = spec_.types.sum;
    setting.sum_zero_point = op.zero_point;
  }
  return std::make_unique<conv::Layer>(arena_.store(weights()), stored_bias(), settings, cpu);
}

void Case::set_weights_of(conv::Layer& layer, int workers) const {
  layer.set_weights(arena_.store(weights()), stored_bias(), call(workers).resources);
}

Call Case::call(int workers) const {
  Executor executor = default_executor();
  executor.workers = workers;
  const auto& [x, w, y] = spec_.quantization;
  return {.input = arena_.tensor_of(input()),
          .output = arena_.tensor_of(output_),
          .operands = operands_,
          .quantization = {to_quantization(x), to_quantization(w), to_quantization(y)},
          .resources = {executor}};
}

std::vector<double> Case::run(Call arguments, int64_t scratch_bytes,
                              const std::function<void(const Call&)>& compute) const {
  arena_.store(input());
  arena_.poison(output_);
  if (has_sum(spec_))
    arena_.store_in(output_, old_output_, spec_.types.sum.value_or(spec_.types.output));
  const reference::GuardedBuffer scratch(scratch_bytes);
  arguments.resources.scratch = scratch.bytes();
  compute(arguments);
  if (!scratch.margin_intact()) {
    throw std::runtime_error("a write outside the scratch: " + spec_.text());
  }
  std::vector<double> outputs;
  arena_.harvest(output_, outputs);
  return outputs;
}

std::vector<double> Case::run(const conv::Layer& layer, const conv::Scheme& scheme) const {
  const Call arguments = call(scheme.workers);
  const auto plan = conv::make_plan(layer.problem_of(arguments), scheme, layer.cpu());
  return run(arguments, plan->scratch().bytes(),
             [&](const Call& ready) { layer.run_with(*plan, ready); });
}

std::vector<double> Case::run(const conv::Layer& layer, int workers) const {
  return run(call(workers), layer.scratch_bytes(call(workers)),
             [&](const Call& ready) { layer.run(ready); });
}

std::string Case::for_each_plan(const Cpu& cpu, bool winograd, const Check& check,
                                int64_t most) const {
  const auto layer = make_layer(cpu, winograd);
  const int workers = static_cast<int>(draw(1, 3));
  const conv::Problem problem = layer->problem_of(call(workers));
  const conv::Menu menu{!winograd,
                        winograd ? conv::legal_tiles(problem) : std::vector<conv::Tile>{}};
  std::vector<conv::Scheme> schemes = conv::candidate_schemes(problem, menu, cpu, workers);
  if (winograd) most = std::min<int64_t>(most, 12);  // There are hundreds.
  while (std::ssize(schemes) > most)
    schemes.erase(schemes.begin() + draw(0, std::ssize(schemes) - 1));
  if (schemes.empty()) return "there is no plan to check: " + spec_.text();
  for (conv::Scheme& scheme : schemes) {
    scheme.workers = static_cast<int>(draw(1, 3));  // Also where the planner would not bother.
    const std::string fault = check(run(*layer, scheme), scheme);
    if (fault.empty()) continue;
    const Description description = conv::describe(scheme, problem, cpu);
    return description.name + ", " + description.details + ": " + fault;
  }
  return "";
}

std::string Case::fault_of_plans(const Cpu& cpu, bool winograd, int64_t most) const {
  const auto check = [&](const auto& outputs, const conv::Scheme&) {
    return fault(outputs, winograd);
  };
  return for_each_plan(cpu, winograd, check, most);
}

std::vector<double> Case::exact_outputs() const {
  std::vector<double> outputs;
  reference::for_each_index(
      output_.shape, [&](const reference::Index& i) { outputs.push_back(reference_.at(i).value); });
  return outputs;
}

std::vector<reference::Expected> Case::expected_reals(bool is_winograd) const {
  const double slack = is_winograd ? winograd_slack(spec_.shape.terms()) : 0;
  std::vector<reference::Expected> expected;
  reference::for_each_index(output_.shape, [&](const reference::Index& i) {
    expected.push_back(reference_.at(i, slack));
  });
  return expected;
}

std::vector<reference::Expected> Case::expected_of_int8() const {
  const reference::PerTensor<reference::Quantizer>& q = spec_.quantization;
  Arena arena(false);
  const reference::View centred = arena.make_tensor(input().shape, Order::channels_last);
  reference::for_each_index(centred.shape, [&](const reference::Index& i) {
    centred[i] = input()[i] - float(q.input.zero_point(i[1]));
  });
  const bool keeps_sums = spec_.types.output == Type::s32 && !spec_.bias &&
                          spec_.post_ops.empty() && q.input.scales.empty() &&
                          q.weights.scales.empty() && to_quantization(q.output).empty();
  std::vector<reference::Expected> expected;
  reference::for_each_index(output_.shape, [&](const reference::Index& i) {
    const double sum = reference::conv_output(spec_.shape, centred, weights(), i);
    if (keeps_sums) return expected.push_back({sum, sum, sum});
    const reference::Expected x = reference::dequantized(
        reference::Expected::around(float(sum)), 0,
        double{q.input.scale(0)} * q.weights.scale(i[1]), spec_.bias ? reference_.bias[{i[1]}] : 0);
    expected.push_back(reference::quantized(reference_.finish(i, x), q.output.scale(i[1]),
                                            q.output.zero_point(i[1])));
  });
  return expected;
}

std::string Case::fault(const std::vector<double>& outputs, bool is_winograd) const {
  std::vector<reference::Expected>& expected = expected_.at(is_winograd ? 1 : 0);
  if (expected.empty()) {
    expected = spec_.types.weights == Type::s8 ? expected_of_int8() : expected_reals(is_winograd);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (admits(expected[i], spec_.types.output, outputs[i])) continue;
    return concat("output ", i, " is ", std::to_string(outputs[i]), ", not ",
                  std::to_string(expected[i].value), ": ", spec_.text());
  }
  return "";
}

}  // namespace tilefold::impl
