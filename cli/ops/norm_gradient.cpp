// The driver of a group norm's gradients. It takes the forward problem's data and scale.
#include <memory>
#include <optional>
#include <utility>

#include "cli/ops/core/node.hpp"
#include "cli/ops/drivers.hpp"
#include "reference/norm_gradients.hpp"

namespace tilefold::cli {
namespace {

void read_gnorm_gradient(ProblemReader& reader) {
  Problem& problem = reader.problem;
  reader.skip_attributes("the gradient of gnorm");
  read_gnorm(reader);
  problem.direction = reader.settings.direction.value_or(Direction{});
  problem.saves_input = true;
  if (problem.direction.name == "BWD_DW") problem.more_results = {"grad_scale", "grad_shift"};
}

class NormGradientLayer : public Layer {
 public:
  NormGradientLayer(const Problem& problem, Parameters parameters)
      : parameters_(std::move(parameters)),
        norm_(problem.norm.groups, problem.norm.epsilon),
        input_(tensor_of(problem.input)),
        output_(tensor_of(problem.output)),
        statistics_(plain_format({3, input_.shape()[0], input_.shape()[1]}, TILEFOLD_F32, "abx"),
                    Memory::aligned) {}

  inspect::Explanation explain() const override {
    return {.plan = {"sums and map", "Each reads the input and the output's gradient."},
            .reason = "The gradient has no other scheme."};
  }
  size_t scratch_bytes() const override { return 0; }
  void prepare() const override {}

  // Only the first run makes the statistics, by a forward pass whose output is then overwritten.
  void run(const Activations& tensors, std::span<std::byte> /*scratch*/) const override {
    const Tensor input = with_data(input_, tensors.saved_input);
    const Tensor grad_input = with_data(input_, tensors.input);
    const Tensor statistics = tensor_of(statistics_);
    if (!std::exchange(has_run_, true)) norm_.forward(input, {}, {}, grad_input, statistics);
    norm_.backward(with_data(output_, tensors.output), input, entry(parameters_.constants, 0),
                   statistics, grad_input, entry(parameters_.more_results, 0),
                   entry(parameters_.more_results, 1));
  }

 private:
  static std::optional<Tensor> entry(const std::vector<Array>& arrays, size_t index) {
    if (arrays.empty() || arrays[index].data() == nullptr) return std::nullopt;
    return tensor_of(arrays[index]);
  }

  Parameters parameters_;
  GroupNorm norm_;
  ConstTensor input_;  // These two have no data.
  ConstTensor output_;
  Array statistics_;
  mutable bool has_run_ = false;
};

// The estimates are those of a tensor of that shape, in row-major order.
Truth truth_of_estimates(std::vector<Estimate> estimates, const Shape& shape) {
  const auto all = std::make_shared<const std::vector<Estimate>>(std::move(estimates));
  const auto at = [=](const Index& index) {
    int64_t place = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) place = place * shape[axis] + index[axis];
    return (*all)[static_cast<size_t>(place)];
  };
  return {.sum = [=](const Index& index) { return at(index).value; },
          .finish = [=](const Index& index, const Expected&) { return at(index).expected(); }};
}

std::vector<Truth> gnorm_gradient_truths(const Problem& problem, const Data& data) {
  NormReference norm = problem.norm;
  norm.scale = data.parameters.constants[0].view();
  auto [input, scale, shift] = gradients_of(norm, data.saved_input.view(), data.output.view());
  const Shape& shape = problem.input.shape;
  std::vector truths{truth_of_estimates(std::move(input), shape)};
  if (problem.more_results.empty()) return truths;
  truths.push_back(truth_of_estimates(std::move(scale), {shape[1]}));
  truths.push_back(truth_of_estimates(std::move(shift), {shape[1]}));
  return truths;
}

}  // namespace

const Driver kGroupNormGradient = {
    .name = "gnorm",
    .flags = "tag",
    .read = read_gnorm_gradient,
    .layer = construct<NormGradientLayer>,
    .input = node_input,
    .grad_output = [](const Problem&, Values values) { return nonzero_values(values); },
    .checked_on = [](const Problem&) { return Values::hard_reals; },
    .truths = gnorm_gradient_truths,
};

}  // namespace tilefold::cli
