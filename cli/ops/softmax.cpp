// The driver of softmax.
#include "reference/softmax.hpp"

#include <array>
#include <cmath>

#include "cli/ops/core/common_layers.hpp"
#include "cli/ops/drivers.hpp"

namespace tilefold::cli {
namespace {

constexpr std::array kSoftmaxKinds = {
    NamedAlgorithm{"softmax softmax_accurate", 0}, NamedAlgorithm{"logsoftmax softmax_log", 1},
    NamedAlgorithm{"softmax_inf_as_zero softmax_accurate_inf_as_zero", 2}};

void read_softmax(ProblemReader& reader) {
  Problem& problem = reader.problem;
  Settings& settings = reader.settings;
  reader.read_direction_without_weights();
  reader.read_algorithm();
  reader.skip_if(!problem.is_forward(), "the gradient of softmax");
  reader.skip_if(problem.algorithm != 0, "a variant of softmax");
  reader.skip_attributes("softmax");

  Shape shape = reader.descriptor.dims;
  if (shape.size() > TILEFOLD_MAX_RANK) return settings.lack("a tensor of over five axes");
  if (settings.batch > 0) shape[0] = settings.batch;
  if (!settings.output_tag) settings.output_tag = settings.input_tag;
  reader.read_input_and_output(shape);
  reader.skip_if(!problem.input.is_float() || !problem.output.is_float(), "softmax in integers");
  if (settings.axis >= std::ssize(shape)) return settings.lack("an axis that the shape lacks");
  problem.axis = static_cast<size_t>(settings.axis);
  problem.terms = shape[problem.axis];
}

// Values lie within 8 of 0. In a check they lie around 100, where exp itself overflows, and some
// are masked.
Array::Draw softmax_input(const Problem& problem, Values values) {
  Array::Draw near = uniform_values(problem.input.type, 8, 0x1p-12);
  if (values == Values::reals) return near;
  return [=](const Index& index, Random& random) {
    return random.below(16) == 0 ? -HUGE_VAL : 100 + near(index, random);
  };
}

std::vector<Truth> softmax_truths(const Problem& problem, const Data& data) {
  return {{.sum = reference::softmax_of(data.input.view(), problem.axis),
           .tolerance = {.element = {.relative = 1e-5}}}};
}

}  // namespace

const Driver kSoftmax = {
    .name = "softmax",
    .flags = "dir sdt ddt stag dtag strides alg axis mb inplace",
    .algorithms = kSoftmaxKinds,
    .read = read_softmax,
    .layer = construct<FunctionLayer<softmax>>,
    .input = softmax_input,
    .truths = softmax_truths,
};

}  // namespace tilefold::cli
