// The drivers of the norms: bnorm for batch norm, gnorm for group and instance norm, and lnorm for
// layer and RMS norm.
#include <fmt/format.h>

#include <array>
#include <cmath>
#include <numeric>

#include "cli/ops/core/node.hpp"
#include "cli/ops/drivers.hpp"
#include "cli/text.hpp"
#include "reference/norm.hpp"

namespace tilefold::cli {
namespace {

// The values of one set lie within `reach` of `centre`, but for the first, which is `first` away.
struct Population {
  double centre;
  double reach;
  double first = 0;
};

// The sets take these in turn. The first loses all its variance in E[x^2] - E[x]^2, and the third
// much of it if the squares are taken around the first value. All fit f16.
constexpr std::array<Population, 7> kPopulations = {{
    {1000, 1},
    {0, 1},
    {0, 1, 3000},
    {1, 1e-4},
    {-7.3, 0},
    {0, 1e-3},
    {-3e4, 1e4},
}};

const Population& population_of(int64_t set) {
  return kPopulations[static_cast<size_t>(set) % kPopulations.size()];
}

Array::Draw hard_norm_values(const NormReference& norm, const Shape& shape) {
  return [=, extents = norm.set_shape(shape)](const Index& index, Random& random) {
    const Population& population = population_of(norm.set_of(shape, index));
    bool is_first = true;
    for (size_t i = 0; i < shape.size(); ++i) is_first = is_first && index[i] % extents[i] == 0;
    return population.centre + population.reach * random.real() + (is_first ? population.first : 0);
  };
}

// The constants are the scale, the shift, the mean and the variance.
Value add_norm(const NormReference& norm, Network& network, Value x, const Node::Arrays& held) {
  NormOptions options{.epsilon = norm.epsilon};
  if (held[0].data() != nullptr) options.scale = tensor_of(held[0]);
  if (held[1].data() != nullptr) options.shift = tensor_of(held[1]);
  const auto axis = static_cast<int>(norm.axis);
  const auto count = static_cast<int>(norm.axis_count);
  switch (norm.kind) {
    case TILEFOLD_NORM_BATCH:
      return network.batch_norm(x, tensor_of(held[2]), tensor_of(held[3]), options);
    case TILEFOLD_NORM_INSTANCE: return network.instance_norm(x, options);
    case TILEFOLD_NORM_GROUP: return network.group_norm(x, norm.groups, options);
    case TILEFOLD_NORM_LAYER: return network.layer_norm(x, options, axis, count);
    default: return network.rms_norm(x, options, axis, count);
  }
}

bool has_letter(const ProblemReader& reader, char letter) {
  return reader.settings.norm_flags.find(letter) != std::string::npos;
}

// `letters` are those of --flags that the driver takes.
void read_norm(ProblemReader& reader, NormReference norm, const std::string& letters) {
  if (reader.settings.norm_flags.find_first_not_of(lower_case(letters)) != std::string::npos) {
    throw UsageError(
        fmt::format("the --flags of {} are among {}", reader.problem.driver->name, letters));
  }
  const bool is_batch = norm.kind == TILEFOLD_NORM_BATCH;
  reader.skip_if(is_batch && !has_letter(reader, 'g'), "bnorm in training, without --flags=G");
  reader.skip_if(!is_batch && has_letter(reader, 'g'), "given statistics, but for bnorm's");
  norm.epsilon = reader.descriptor.real("eps", reader.settings.epsilon.value_or(1.0F / 16));
  if (!(norm.epsilon >= 0) || std::isinf(norm.epsilon)) {
    throw UsageError("eps must be finite, and not negative");
  }
  reader.problem.norm = norm;

  const Shape& shape = reader.problem.input.shape;
  const auto constant = [&](bool is_present, const Array::Draw& draw) {
    return is_present ? Node::Constant{norm.parameter_shape(shape), draw} : Node::Constant{};
  };
  const auto mean = [](const Index& index, Random&) { return population_of(index[0]).centre; };
  const auto variance = [](const Index& index, Random&) {
    return std::pow(population_of(index[0]).reach, 2) / 3;
  };
  const auto add = [=](Network& network, const Node::Inputs& x, const Node::Arrays& held) {
    return add_norm(norm, network, x[0], held);
  };
  const auto formula = [=](const Node::Views& x, const Node::Arrays& held) {
    NormReference whole = norm;
    whole.scale = held[0].view();
    whole.shift = held[1].view();
    whole.mean = held[2].view();
    whole.variance = held[3].view();
    return whole.of(x[0]);
  };
  read_node(reader, {add,
                     formula,
                     {constant(has_letter(reader, 'c'), nonzero_values(Values::reals, 2)),
                      constant(has_letter(reader, 'h'), nonzero_values(Values::reals)),
                      constant(is_batch, mean), constant(is_batch, variance)},
                     hard_norm_values(norm, shape)});
}

void read_bnorm(ProblemReader& reader) {
  if (!read_inputs(reader, {tensor_shape(reader.descriptor)})) return;
  if (has_letter(reader, 'r') || has_letter(reader, 'a')) {
    prepend_post_op(reader, {.kind = TILEFOLD_POST_RELU});
  }
  if (has_letter(reader, 'a')) {
    prepend_post_op(reader, {.kind = TILEFOLD_POST_ADD, .mask = kEveryAxis});
  }
  read_norm(reader, {.kind = TILEFOLD_NORM_BATCH}, "GCHRA");
}

void read_lnorm(ProblemReader& reader) {
  const Shape& shape = reader.descriptor.dims;
  Shape axes = reader.settings.axes;
  if (axes.empty()) axes = {std::ssize(shape) - 1};
  Shape neighbours(axes.size());
  std::iota(neighbours.begin(), neighbours.end(), axes[0]);
  if (axes != neighbours) throw UsageError("the --axes of lnorm are neighbours, such as 2x3");
  reader.skip_if(axes.back() >= std::ssize(shape), "an axis that the shape lacks");
  if (!read_inputs(reader, {shape})) return;
  read_norm(reader,
            {.kind = has_letter(reader, 'm') ? TILEFOLD_NORM_RMS : TILEFOLD_NORM_LAYER,
             .axis = static_cast<size_t>(axes[0]),
             .axis_count = axes.size()},
            "GCHM");
}

}  // namespace

void read_gnorm(ProblemReader& reader) {
  const Shape shape = tensor_shape(reader.descriptor);
  const int64_t groups = reader.descriptor.positive("g", 1);
  if (shape[1] % groups != 0) {
    throw UsageError(fmt::format("g is {}, so ic ({}) must be a multiple of it", groups, shape[1]));
  }
  if (!read_inputs(reader, {shape})) return;
  const bool is_instance = groups == shape[1] && shape.size() > 2;
  read_norm(reader, {is_instance ? TILEFOLD_NORM_INSTANCE : TILEFOLD_NORM_GROUP, groups}, "GCH");
}

const Driver kBatchNorm = node_driver({
    .name = "bnorm",
    .keys = "mb ic id ih iw eps",
    .real_keys = "eps",
    .flags = "dir tag strides flags mb inplace",
    .read = read_bnorm,
});

const Driver kGroupNorm = node_driver({
    .name = "gnorm",
    .keys = "g mb ic id ih iw eps",
    .real_keys = "eps",
    .flags = "dir tag strides flags mb inplace",
    .read = read_gnorm,
    .gradient = &kGroupNormGradient,
});

const Driver kLayerNorm = node_driver({
    .name = "lnorm",
    .flags = "dir tag strides flags ss_dt axes eps inplace",
    .read = read_lnorm,
});

}  // namespace tilefold::cli
