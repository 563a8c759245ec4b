#include "tests/support/case.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "base/error.hpp"
#include "base/thread_pool.hpp"
#include "cli/array.hpp"
#include "ops/conv/winograd/weights.hpp"
#include "tests/support/internal.hpp"

namespace tilefold::impl {
namespace {

bool has_sum(const CaseSpec& spec) {
  return std::ranges::count(spec.post_ops, PostOpKind::sum, &CasePostOp::kind) > 0;
}

}  // namespace

struct Case::Memory : cli::GuardedBuffer {
  using GuardedBuffer::GuardedBuffer;
};

std::string CaseSpec::text() const {
  std::string text =
      concat("input ", to_shape(shape.input()), " weights ", to_shape(shape.weights()), " output ",
             to_shape(shape.output()), " orders ", int(input), int(weights), int(output));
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

cli::View Case::make_tensor(const cli::Shape& shape, Order order) {
  Shape whole = to_shape(shape);
  if (order == Order::channel_slice && whole.rank > 1) whole.extents[1] += 3;
  const bool channels_last = whole.rank > 1 && order != Order::channels_first;
  const Tensor dense = Tensor::dense(nullptr, whole, channels_last ? 1 : -1);
  cli::View view{nullptr, shape, {}};
  int64_t span = 1;
  int64_t first = 0;
  for (int axis = 0; axis < whole.rank; ++axis) {
    const int64_t stride = dense.strides[axis] * (order == Order::every_other ? 2 : 1);
    const bool flipped = order == Order::reversed && (axis != 1 || shape[axis] % 2 == 0);
    view.strides.push_back(flipped ? -stride : stride);
    span += stride * (shape[axis] - 1);
    if (flipped) first += stride * (shape[axis] - 1);
  }
  memory_.push_back(std::make_unique<Memory>(
      span * sizeof(float), spec_.guard_start ? Memory::Edge::start : Memory::Edge::end));
  view.data = memory_.back()->floats() + first;
  cli::Random random(memory_.size());
  cli::for_each_index(shape, [&](const cli::Index& i) { view[i] = random.small_integer(); });
  return view;
}

Case::Case(const CaseSpec& spec) : spec_(spec), reference_{spec.shape} {
  output_ = make_tensor(spec.shape.output(), spec.output);
  old_output_ = make_tensor(spec.shape.output(), Order::channels_last);
  reference_.input = make_tensor(spec.shape.input(), spec.input);
  reference_.weights = make_tensor(spec.shape.weights(), spec.weights);
  if (spec.bias) reference_.bias = make_tensor({spec.shape.output_channels}, spec.weights);
  for (const CasePostOp& op : spec.post_ops) {
    cli::View operand = old_output_;
    if (takes_operand(op.kind)) operand = make_tensor(op.operand_shape, op.order);
    if (takes_operand(op.kind) && op.per_call) operands_.push_back(to_tensor(operand));
    reference_.post_ops.push_back({static_cast<int32_t>(op.kind), op.alpha, op.beta, operand});
  }
}

Case::~Case() = default;

std::unique_ptr<conv::Layer> Case::make_layer(const Cpu& cpu) const {
  conv::Settings settings = settings_of(spec_.shape);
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
  return {to_tensor(input()), to_tensor(output_), operands_, executor};
}

std::vector<float> Case::run(const conv::Layer& layer, const conv::Plan& plan) const {
  const auto poison = std::bit_cast<float>(cli::kPoison);
  const bool keeps_old = has_sum(spec_);
  cli::for_each_index(output_.shape, [&](const cli::Index& i) {
    output_[i] = keeps_old ? old_output_[i] : poison;
  });

  conv::Call arguments = call(plan.workers);
  const auto driver = conv::Driver::make(layer.problem_of(arguments), plan, layer.cpu());
  const cli::GuardedBuffer scratch(driver->scratch_bytes());
  arguments.scratch = scratch.bytes();
  Buffer transformed;
  if (const conv::WinogradPlan* winograd = plan.winograd()) {
    transformed = conv::transform_weights(layer.weights(), layer.panels(), winograd->tile,
                                          layer.cpu().target);
  }
  layer.run_with(*driver, transformed.floats(), arguments);

  std::vector<float> outputs;
  cli::for_each_index(output_.shape, [&](const cli::Index& i) {
    outputs.push_back(std::exchange(output_[i], poison));
  });
  const Memory& memory = *memory_.front();
  if (!memory.margin_intact() || !scratch.margin_intact() ||
      !std::ranges::all_of(memory.bytes(), [](std::byte b) { return b == std::byte{0xff}; })) {
    throw std::runtime_error("a write outside the output: " + spec_.text());
  }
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
    // Products of these integers have a root mean square of 7.5, and Winograd's largest error
    // is allowed to be five times its stated 2e-5 of a sum's.
    const double slack = is_winograd ? 1e-4 * 7.5 * std::sqrt(spec_.shape.terms()) : 0;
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
