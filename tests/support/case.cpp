#include "tests/support/case.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "base/error.hpp"
#include "base/thread_pool.hpp"
#include "tests/support/internal.hpp"

namespace tilefold::impl {
namespace {

bool has_sum(const CaseSpec& spec) {
  return std::ranges::count(spec.post_ops, PostOpKind::sum, &CasePostOp::kind) > 0;
}

}  // namespace

std::string CaseSpec::text() const {
  std::string text =
      concat(shape.transposed ? "transposed, " : "", "input ", to_shape(shape.input()), " weights ",
             to_shape(shape.weights()), " output ", to_shape(shape.output()), " orders ",
             int(input), int(weights), int(output));
  for (const cli::ConvAxis& axis : shape.axes) {
    text += concat(" s", axis.stride, "d", axis.dilation, "p", axis.padding);
  }
  for (const CasePostOp& op : post_ops) {
    text += concat(" op ", int(op.kind), to_shape(op.operand_shape));
  }
  return text;
}

CaseSpec spec_3x3(int64_t batch, int64_t inputs, int64_t outputs, int64_t size) {
  const cli::ConvAxis axis{.input = size, .output = size, .kernel = 3, .padding = 1};
  return {{batch, 1, inputs, outputs, {axis, axis}}};
}

// Their products have a root mean square of 7.5, and Winograd's largest error is allowed to be five
// times its stated 2e-5 of a sum's.
double winograd_slack(int64_t terms) { return 1e-4 * 7.5 * std::sqrt(terms); }

Case::Case(const CaseSpec& spec) : spec_(spec), arena_(spec.guard_start), reference_{spec.shape} {
  output_ = arena_.make_tensor(spec.shape.output(), spec.output);
  old_output_ = arena_.make_tensor(spec.shape.output(), Order::channels_last);
  reference_.input = arena_.make_tensor(spec.shape.input(), spec.input);
  reference_.weights = arena_.make_tensor(spec.shape.weights(), spec.weights);
  if (spec.bias) reference_.bias = arena_.make_tensor({spec.shape.output_channels}, spec.weights);
  for (const CasePostOp& op : spec.post_ops) {
    cli::View operand = old_output_;
    if (takes_operand(op.kind)) operand = arena_.make_tensor(op.operand_shape, op.order);
    if (takes_operand(op.kind) && op.per_call) operands_.push_back(to_tensor(operand));
    const float beta = op.kind == PostOpKind::sum ? 0 : op.beta;
    reference_.post_ops.push_back({static_cast<int32_t>(op.kind), op.alpha, beta, operand});
  }
}

std::unique_ptr<conv::Layer> Case::make_layer(const Cpu& cpu, bool winograd) const {
  conv::Settings settings =
      settings_of(spec_.shape, winograd ? conv::Algorithm::winograd : conv::Algorithm::automatic);
  for (size_t i = 0; i < spec_.post_ops.size(); ++i) {
    const CasePostOp& op = spec_.post_ops[i];
    settings.post_ops.push_back({op.kind, op.alpha, op.beta});
    if (takes_operand(op.kind) && !op.per_call) {
      settings.post_ops.back().operand = to_tensor(reference_.post_ops[i].operand);
    }
  }
  const auto bias = spec_.bias ? std::optional(to_tensor(reference_.bias)) : std::nullopt;
  return std::make_unique<conv::Layer>(to_tensor(weights()), bias, settings, cpu);
}

conv::Call Case::call(int workers) const {
  Executor executor = default_executor();
  executor.workers = workers;
  return {to_tensor(input()), to_tensor(output_), operands_, {executor}};
}

std::vector<float> Case::run(const conv::Layer& layer, const conv::Plan& plan) const {
  Arena::poison(output_);
  if (has_sum(spec_)) copy_elements(to_tensor(old_output_), to_tensor(output_));

  conv::Call arguments = call(plan.workers);
  const auto driver = conv::Driver::make(layer.problem_of(arguments), plan, layer.cpu());
  const cli::GuardedBuffer scratch(driver->workspace().bytes());
  arguments.resources.scratch = scratch.bytes();
  layer.run_with(*driver, plan, arguments);
  if (!scratch.margin_intact()) {
    throw std::runtime_error("a write outside the scratch: " + spec_.text());
  }

  std::vector<float> outputs;
  arena_.harvest(output_, outputs);
  return outputs;
}

std::vector<double> Case::exact_outputs() const {
  std::vector<double> outputs;
  cli::for_each_index(output_.shape,
                      [&](const cli::Index& i) { outputs.push_back(reference_.at(i).value); });
  return outputs;
}

std::string Case::fault(const std::vector<float>& outputs, bool is_winograd) const {
  std::vector<cli::Expected>& expected = expected_.at(is_winograd ? 1 : 0);
  if (expected.empty()) {
    const double slack = is_winograd ? winograd_slack(spec_.shape.terms()) : 0;
    cli::for_each_index(output_.shape,
                        [&](const cli::Index& i) { expected.push_back(reference_.at(i, slack)); });
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (expected[i].admits(outputs[i])) continue;
    return concat("output ", i, " is ", std::to_string(outputs[i]), ", not ",
                  std::to_string(expected[i].value), ": ", spec_.text());
  }
  return "";
}

}  // namespace tilefold::impl
