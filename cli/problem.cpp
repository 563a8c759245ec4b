#include "cli/problem.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "cli/text.hpp"

namespace tilefold::cli {
namespace {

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

}  // namespace

std::string Problem::text() const { return join(words); }

double Problem::operations() const {
  return 2 * static_cast<double>(element_count(output.shape)) * static_cast<double>(shape.terms());
}

std::variant<Problem, Skip> make_problem(std::vector<std::string> words,
                                         const Descriptor& descriptor, const Settings& settings) {
  ConvShape shape = conv_shape(descriptor);
  if (settings.batch > 0) shape.batch = settings.batch;
  if (!settings.lacks.empty()) return Skip{settings.lacks};
  if (settings.algorithm == TILEFOLD_ALGORITHM_WINOGRAD && !winograd_applies(shape)) {
    return Skip{"Winograd needs 2-D, 3x3, stride 1, no dilation and one group"};
  }
  for (const ConvAxis& axis : shape.axes) {
    if (axis.input + axis.padding_after() < 1) return Skip{"no output reads the input"};
  }

  bool laid_out = true;
  const auto view = [&](const Shape& extents, const std::optional<Shape>& strides) {
    laid_out = laid_out && strides && is_nested(extents, *strides);
    return View{nullptr, extents, strides.value_or(Shape{})};
  };
  const auto& [input_strides, weights_strides, output_strides] = settings.strides;
  Problem problem{
      .words = std::move(words),
      .name = descriptor.name,
      .repeats = descriptor.repeats,
      .shape = shape,
      .algorithm = settings.algorithm,
      .has_bias = settings.has_bias(),
      .post_ops = settings.post_ops,
      .input = view(shape.input(), strides_of(shape.input(), settings.input_tag, input_strides)),
      .weights =
          view(shape.weights(), weight_strides(shape, settings.weights_tag, weights_strides)),
      .output =
          view(shape.output(), strides_of(shape.output(), settings.output_tag, output_strides)),
      .operands = {}};
  for (const PostOpSpec& op : settings.post_ops) {
    const Shape extents = operand_shape(shape.output(), op.mask);
    const Tag& tag = op.tag.empty() ? settings.output_tag : op.tag;
    problem.operands.push_back(view(extents, dense_strides(extents, tag)));
  }
  if (!laid_out) return Skip{"a layout or strides that do not fit the shape"};
  return problem;
}

}  // namespace tilefold::cli
