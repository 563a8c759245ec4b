#include "cli/ops/core/problem_reader.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/ops/core/driver.hpp"
#include "cli/text.hpp"

namespace tilefold::cli {
namespace {

void require_countable(const Shape& shape, const Shape& strides) {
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

}  // namespace

std::variant<Problem, Skip> make_problem(const Driver& driver, const Descriptor& descriptor,
                                         const Settings& settings) {
  if (driver.read == nullptr) return Skip{fmt::format("the {} driver", driver.name)};
  ProblemReader reader{descriptor,
                       settings,
                       {.driver = &driver,
                        .name = descriptor.name,
                        .repeats = descriptor.repeats,
                        .scales = settings.scales,
                        .zero_points = settings.zero_points}};
  const std::string_view direction = settings.direction ? settings.direction->name : "";
  if (driver.gradient != nullptr && direction.starts_with("BWD_D")) {
    reader.problem.driver = driver.gradient;
  } else if (direction == "BWD_DW") {
    return Skip{"the direction BWD_DW"};
  }
  reader.problem.driver->read(reader);
  // A convolution takes these away.
  reader.skip_if(reader.settings.depthwise || reader.settings.depthwise_scales != Policies{},
                 "the post-op dw on any but a convolution, or its scales without it");
  if (!reader.settings.lacks.empty()) return Skip{reader.settings.lacks};
  // A driver takes these away if it has as many tensors.
  if (!reader.settings.more_types.empty() || !reader.settings.more_tags.empty()) {
    throw UsageError("--sdt, --stag and --tag have one entry, or one for each of their tensors");
  }
  return std::move(reader.problem);
}

std::optional<Format> format_of(const Shape& shape, int32_t type, const Tag& tag,
                                const Shape& strides) {
  require_countable(shape, strides);
  if (strides.empty()) return dense_format(shape, type, tag);
  if (strides.size() != shape.size()) return std::nullopt;
  return Format{shape, strides, type};
}

Format ProblemReader::fitted(const std::optional<Format>& format) {
  skip_if(!format || !format->is_nested(), "a layout or strides that do not fit the shape");
  return format.value_or(Format{});
}

std::vector<int32_t> ProblemReader::types(size_t count, std::string_view usage) const {
  std::vector<int32_t> given = settings.types;
  if (given.size() == 1) given.resize(count, int32_t{given[0]});
  if (given.size() == count) return given;
  throw UsageError(fmt::format("--dt of {} is {}", problem.driver->name, usage));
}

void ProblemReader::read_algorithm() {
  const Driver& driver = *problem.driver;
  const NamedAlgorithm* const chosen = settings.algorithm.empty()
                                           ? driver.algorithms.data()
                                           : driver.find_algorithm(settings.algorithm);
  if (chosen == nullptr) {
    throw UsageError(
        fmt::format("the algorithms of {} are {}", driver.name, driver.algorithm_list()));
  }
  problem.algorithm = chosen->value;
}

void ProblemReader::read_direction_without_weights() {
  problem.direction = settings.direction.value_or(parse_direction("FWD_D"));
  if (!is_one_of(problem.direction.name, "FWD_D FWD_I BWD_D")) {
    throw UsageError(
        fmt::format("the directions of {} are FWD_D, FWD_I and BWD_D", problem.driver->name));
  }
}

void ProblemReader::read_windows(const ConvShape& shape) {
  problem.shape = shape;
  if (settings.batch > 0) problem.shape.batch = settings.batch;
  for (const ConvAxis& axis : shape.axes) {
    if (shape.transposed) {
      skip_if(axis.padding < 0 ||
                  -axis.swapped().padding_after() >= std::max(axis.stride, axis.dilation),
              "a transposed output that is longer than output padding can make it");
    } else {
      skip_if(axis.input + axis.padding_after() < 1, "no output reads the input");
    }
  }
}

std::pair<int32_t, int32_t> ProblemReader::input_and_output_types() const {
  const std::vector<int32_t> type = types(2, "one type, or two as src:dst");
  if ((settings.input_type || settings.output_type) && settings.types != Settings().types) {
    throw UsageError(fmt::format(
        "give a {}'s types by --dt, or by --sdt and --ddt, but not by both", problem.driver->name));
  }
  return {settings.input_type.value_or(type[0]), settings.output_type.value_or(type[1])};
}

void ProblemReader::read_input_and_output(const Shape& shape) {
  const auto [input_type, output_type] = input_and_output_types();
  const Tag plain{"abx"};
  problem.input =
      fitted(format_of(shape, input_type, settings.input_tag.value_or(plain), settings.strides[0]));
  problem.output = fitted(
      format_of(shape, output_type, settings.output_tag.value_or(plain), settings.strides[2]));
}

void ProblemReader::read_post_ops(const Tag& output_tag) {
  problem.post_ops = settings.post_ops;
  skip_if(!problem.is_forward() && !problem.post_ops.empty(), "post-ops on a gradient");
  const Format& output = problem.output;
  std::optional<int32_t> sum_type;
  for (const PostOpSpec& op : problem.post_ops) {
    Format& operand = problem.operands.emplace_back(output);
    operand.type = op.type.value_or(output.type);
    if (op.kind == TILEFOLD_POST_SUM) {
      skip_if(number_type(operand.type).bytes != number_type(output.type).bytes,
              "a sum whose type has another size than the output's");
      skip_if(sum_type.value_or(operand.type) != operand.type, "sums of different types");
      sum_type = operand.type;
      continue;
    }
    for (size_t axis = 0; axis < output.shape.size(); ++axis) {
      if ((op.mask >> axis & 1) == 0) operand.shape[axis] = 1;
    }
    Tag tag = op.tag.value_or(output_tag);
    if (op.is_held() || operand.shape != output.shape) tag.block = 1;
    operand = fitted(format_of(operand.shape, operand.type, tag, op.strides));
  }
}

void ProblemReader::skip_attributes(const std::string& operation) {
  skip_if(!settings.post_ops.empty(), "post-ops on " + operation);
  skip_if(problem.is_quantized(), "scales or zero points on " + operation);
}

void ProblemReader::skip_zero_points_out_of_range() {
  const auto outside = [](const std::optional<Policy>& zero_point, const Format& tensor) {
    const NumberType& type = number_type(tensor.type);
    return zero_point && (zero_point->value < type.lowest || zero_point->value > type.highest);
  };
  skip_if(outside(problem.zero_points.input, problem.input) ||
              outside(problem.zero_points.output, problem.output),
          "a zero point outside its type");
}

}  // namespace tilefold::cli
