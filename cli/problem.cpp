#include "cli/problem.hpp"

#include <algorithm>
#include <optional>

#include "cli/text.hpp"

namespace tilefold::cli {
namespace {

constexpr const char* kMisfit = "a layout or strides that do not fit the shape";

void require_countable(const Shape& shape, const Shape& strides = {}) {
  double count = 1;
  double span = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto extent = static_cast<double>(std::max<int64_t>(shape[axis], 1));
    count *= extent;
    if (axis < strides.size()) span += (extent - 1) * static_cast<double>(strides[axis]);
  }
  if (std::max(count, span) > double{kMaxCount}) {
    throw UsageError("a tensor has over 2^48 elements");
  }
}

bool winograd_applies(const ConvShape& shape) {
  return shape.groups == 1 && shape.axes.size() == 2 &&
         std::all_of(shape.axes.begin(), shape.axes.end(), [](const ConvAxis& axis) {
           return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
         });
}

std::optional<Shape> strides_of(const Shape& shape, const Tag& tag, const Shape& given) {
  require_countable(shape, given);
  if (given.empty()) return dense_strides(shape, tag);
  return given.size() == shape.size() ? std::optional(given) : std::nullopt;
}

// In benchdnn, grouped weights have the group as an axis of its own. Here the group and the
// channel within it are one axis, which takes a layout that keeps the two together.
std::optional<Shape> weight_strides(const ConvShape& shape, const Tag& tag, const Shape& given) {
  Shape grouped = shape.weights();
  if (std::optional<Shape> strides = strides_of(grouped, tag, given)) return strides;
  grouped[0] /= shape.groups;
  grouped.insert(grouped.begin(), shape.groups);
  std::optional<Shape> strides = strides_of(grouped, tag, given);
  if (!strides) return std::nullopt;
  Shape& s = *strides;
  if (grouped[0] > 1 && grouped[1] > 1 && s[0] != s[1] * grouped[1]) return std::nullopt;
  s.erase(s.begin() + (grouped[1] > 1 ? 0 : 1));
  return strides;
}

Shape operand_shape(Shape output, int64_t mask) {
  for (size_t axis = 0; axis < output.size(); ++axis) {
    if ((mask >> axis & 1) == 0) output[axis] = 1;
  }
  return output;
}

int32_t conv_algorithm(const std::string& name) {
  if (name.empty() || name == "auto") return TILEFOLD_ALGORITHM_AUTO;
  if (name == "direct") return TILEFOLD_ALGORITHM_DIRECT;
  if (is_one_of(name, "wino winograd")) return TILEFOLD_ALGORITHM_WINOGRAD;
  throw UsageError("the algorithms of a convolution are auto, direct and wino");
}

// Why the library cannot run the convolution, if it cannot.
std::optional<Skip> conv_obstacle(const Problem& problem) {
  const ConvShape& shape = problem.shape;
  if (problem.training && !problem.post_ops.empty()) return Skip{"post-ops on a gradient"};
  if (problem.algorithm == TILEFOLD_ALGORITHM_WINOGRAD && !winograd_applies(shape)) {
    return Skip{"Winograd needs 2-D, 3x3, stride 1, no dilation and one group"};
  }
  for (const ConvAxis& axis : shape.axes) {
    if (!shape.transposed) {
      if (axis.input + axis.padding_after() < 1) return Skip{"no output reads the input"};
    } else if (axis.padding < 0 ||
               -axis.swapped().padding_after() >= std::max(axis.stride, axis.dilation)) {
      return Skip{"a transposed output that is longer than output padding can make it"};
    }
  }
  return std::nullopt;
}

// Returns whether the layouts fit the shapes.
bool lay_out_conv(Problem& problem, const Settings& settings) {
  bool fit = true;
  const auto view = [&](const Shape& extents, const std::optional<Shape>& strides) {
    fit = fit && strides && is_nested(extents, *strides);
    return View{nullptr, extents, strides.value_or(Shape{})};
  };
  const ConvShape& shape = problem.shape;
  const auto& [input, weights, output] = settings.strides;
  problem.input = view(shape.input(), strides_of(shape.input(), settings.input_tag, input));
  problem.weights = view(shape.weights(), weight_strides(shape, settings.weights_tag, weights));
  problem.output = view(shape.output(), strides_of(shape.output(), settings.output_tag, output));
  for (const PostOpSpec& op : settings.post_ops) {
    const Shape extents = operand_shape(shape.output(), op.mask);
    const Tag& tag = op.tag.empty() ? settings.output_tag : op.tag;
    problem.operands.push_back(view(extents, dense_strides(extents, tag)));
  }
  return fit;
}

std::variant<Problem, Skip> conv_problem(const ConvShape& shape, const Settings& settings) {
  const Direction direction = settings.direction.value_or(parse_direction("FWD_B"));
  Problem problem{.direction = direction,
                  .shape = shape,
                  .algorithm = conv_algorithm(settings.algorithm),
                  .training = direction.pass != TILEFOLD_FORWARD,
                  .has_bias = direction.has_bias ||
                              (settings.bias_by_type && direction.pass != TILEFOLD_BACKWARD_DATA),
                  .post_ops = settings.post_ops};
  if (settings.batch > 0) problem.shape.batch = settings.batch;
  if (!settings.lacks.empty()) return Skip{settings.lacks};
  if (std::optional<Skip> skip = conv_obstacle(problem)) return *skip;
  if (!lay_out_conv(problem, settings)) return Skip{kMisfit};
  return problem;
}

std::variant<Problem, Skip> lrn_problem(const Descriptor& descriptor, const Settings& settings) {
  Problem problem{.operation = Operation::lrn,
                  .direction = settings.direction.value_or(parse_direction("FWD_D")),
                  .lrn = lrn_formula(descriptor)};
  if (!is_one_of(problem.direction.name, "FWD_D FWD_I BWD_D")) {
    throw UsageError("the directions of lrn are FWD_D, FWD_I and BWD_D");
  }
  problem.lrn.within = settings.algorithm == "within";
  if (!settings.algorithm.empty() && !is_one_of(settings.algorithm, "across within")) {
    throw UsageError("the algorithms of lrn are across and within");
  }
  Shape shape = tensor_shape(descriptor);
  if (settings.batch > 0) shape[0] = settings.batch;
  if (!settings.lacks.empty()) return Skip{settings.lacks};
  const std::optional<Shape> strides = strides_of(shape, settings.tag, {});
  if (!strides) return Skip{kMisfit};
  problem.input = problem.output = {nullptr, shape, *strides};
  return problem;
}

}  // namespace

std::string Problem::text() const { return join(words); }

double Problem::operations() const {
  if (operation != Operation::conv) return 0;
  return 2 * static_cast<double>(shape.windows()) *
         static_cast<double>(element_count(weights.shape));
}

int64_t Problem::terms() const {
  if (operation == Operation::lrn) {
    int64_t window = 1;
    for (size_t axis = lrn.within ? 2 : 1; axis < (lrn.within ? input.shape.size() : 2); ++axis) {
      window *= std::min(lrn.size, input.shape[axis]);
    }
    return window;
  }
  if (direction.pass == TILEFOLD_FORWARD) return shape.terms();
  if (direction.pass == TILEFOLD_BACKWARD_DATA) {
    return element_count(weights.shape) / shape.input_channels;
  }
  return std::max<int64_t>(shape.windows(), 1);
}

bool can_run(const Driver& driver) { return is_one_of(driver.name, "conv deconv lrn"); }

std::variant<Problem, Skip> make_problem(const Driver& driver, const Descriptor& descriptor,
                                         const Settings& settings) {
  if (!can_run(driver)) return Skip{"the " + std::string(driver.name) + " driver"};
  auto made = driver.name == "lrn"
                  ? lrn_problem(descriptor, settings)
                  : conv_problem(conv_shape(descriptor, driver.name == "deconv"), settings);
  if (Problem* problem = std::get_if<Problem>(&made)) {
    problem->name = descriptor.name;
    problem->repeats = descriptor.repeats;
  }
  return made;
}

}  // namespace tilefold::cli
