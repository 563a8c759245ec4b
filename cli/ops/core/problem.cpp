#include "cli/ops/core/problem.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>

#include "cli/benchdnn/attributes.hpp"
#include "cli/text.hpp"
#include "reference/number_type.hpp"

namespace tilefold::cli {
namespace {

constexpr const char* kMisfit = "a layout or strides that do not fit the shape";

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

// Strides, where given, replace the tag.
std::optional<Format> format_of(const Shape& shape, int32_t type, const Tag& tag,
                                const Shape& strides = {}) {
  require_countable(shape, strides);
  if (strides.empty()) return dense_format(shape, type, tag);
  if (strides.size() != shape.size()) return std::nullopt;
  return Format{shape, strides, type};
}

// In benchdnn, grouped weights have the group as an axis of its own. Here the group and the
// channel within it are one axis, which takes a layout that keeps the two together.
std::optional<Format> weights_format(const ConvShape& shape, int32_t type, const Tag& tag,
                                     const Shape& strides) {
  Shape grouped = shape.weights();
  if (std::optional<Format> format = format_of(grouped, type, tag, strides)) return format;
  grouped[0] /= shape.groups;
  grouped.insert(grouped.begin(), shape.groups);
  std::optional<Format> format = format_of(grouped, type, tag, strides);
  if (!format) return std::nullopt;
  Shape& s = format->strides;
  if (grouped[0] > 1 && grouped[1] > 1 && s[0] != s[1] * grouped[1]) return std::nullopt;
  s.erase(s.begin() + (grouped[1] > 1 ? 0 : 1));
  format->shape = shape.weights();
  return format;
}

bool winograd_applies(const ConvShape& shape) {
  const auto has_gaps = [](const ConvAxis& axis) {
    return axis.kernel < axis.stride || std::gcd(axis.stride, axis.dilation) > 1;
  };
  return std::ranges::none_of(shape.axes, has_gaps) &&
         std::ranges::any_of(shape.axes,
                             [](const ConvAxis& axis) { return axis.kernel > axis.stride; });
}

bool is_float(const Format& format) { return !number_type(format.type).is_integer(); }

// Builds one problem, and notes in the settings what stands in its way.
class ProblemMaker {
 public:
  ProblemMaker(const Driver& driver, const Descriptor& descriptor, Settings settings)
      : driver_(driver.name), descriptor_(descriptor), settings_(std::move(settings)) {}

  std::variant<Problem, Skip> make() {
    problem_.name = descriptor_.name;
    problem_.repeats = descriptor_.repeats;
    problem_.scales = settings_.scales;
    problem_.zero_points = settings_.zero_points;
    if (driver_ == "lrn") {
      read_lrn();
    } else if (driver_ == "pool") {
      read_pool();
    } else if (driver_ == "reorder") {
      read_reorder();
    } else {
      read_conv();
    }
    if (!settings_.lacks.empty()) return Skip{settings_.lacks};
    return std::move(problem_);
  }

 private:
  void lack_if(bool condition, const std::string& reason) {
    if (condition) settings_.lack(reason);
  }

  Format fitted(const std::optional<Format>& format) {
    lack_if(!format || !format->is_nested(), kMisfit);
    return format.value_or(Format{});
  }

  // One for each of the driver's tensors, which `usage` names.
  std::vector<int32_t> types(size_t count, std::string_view usage) const {
    std::vector<int32_t> given = settings_.types;
    if (given.size() == 1) given.resize(count, int32_t{given[0]});
    if (given.size() != count) throw UsageError(fmt::format("--dt of {} is {}", driver_, usage));
    return given;
  }

  // The first is the default.
  int32_t algorithm(std::initializer_list<std::pair<std::string_view, int32_t>> known,
                    std::string_view usage) const {
    for (const auto& [names, value] : known) {
      if (settings_.algorithm.empty() || is_one_of(settings_.algorithm, names)) return value;
    }
    throw UsageError(fmt::format("the algorithms of {} are {}", driver_, usage));
  }

  void read_direction_without_weights() {
    problem_.direction = settings_.direction.value_or(parse_direction("FWD_D"));
    if (!is_one_of(problem_.direction.name, "FWD_D FWD_I BWD_D")) {
      throw UsageError(fmt::format("the directions of {} are FWD_D, FWD_I and BWD_D", driver_));
    }
  }

  void read_shape(const ConvShape& shape) {
    problem_.shape = shape;
    if (settings_.batch > 0) problem_.shape.batch = settings_.batch;
    for (const ConvAxis& axis : shape.axes) {
      if (shape.transposed) {
        lack_if(axis.padding < 0 ||
                    -axis.swapped().padding_after() >= std::max(axis.stride, axis.dilation),
                "a transposed output that is longer than output padding can make it");
      } else {
        lack_if(axis.input + axis.padding_after() < 1, "no output reads the input");
      }
    }
  }

  void read_post_ops(const Tag& output_tag) {
    problem_.post_ops = settings_.post_ops;
    lack_if(problem_.direction.pass != TILEFOLD_FORWARD && !problem_.post_ops.empty(),
            "post-ops on a gradient");
    const Format& output = problem_.output;
    std::optional<int32_t> sum_type;
    for (const PostOpSpec& op : problem_.post_ops) {
      Format& operand = problem_.operands.emplace_back(output);
      operand.type = op.type.value_or(output.type);
      if (op.kind == TILEFOLD_POST_SUM) {
        lack_if(number_type(operand.type).bytes != number_type(output.type).bytes,
                "a sum whose type has another size than the output's");
        lack_if(sum_type.value_or(operand.type) != operand.type, "sums of different types");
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

  void check_zero_points() {
    const auto outside = [](const std::optional<Policy>& zero_point, const Format& tensor) {
      const NumberType& type = number_type(tensor.type);
      return zero_point && (zero_point->value < type.lowest || zero_point->value > type.highest);
    };
    lack_if(outside(problem_.zero_points.input, problem_.input) ||
                outside(problem_.zero_points.output, problem_.output),
            "a zero point outside its type");
  }

  void check_conv_types() {
    const Problem& problem = problem_;
    if (!problem.is_int8()) {
      lack_if(!is_float(problem.input) || !is_float(problem.weights) || !is_float(problem.output),
              "integers without s8 weights");
      lack_if(problem.direction.pass == TILEFOLD_BACKWARD_WEIGHTS && !is_float(problem.bias),
              "a gradient in integers");
      lack_if(problem.is_quantized(), "scales or zero points on a float convolution");
      return;
    }
    lack_if(number_type(problem.input.type).bytes != 1,
            "s8 weights under an input that is not 8-bit");
    lack_if(problem.training, "a gradient in integers");
    lack_if(problem.shape.terms() > kMaxWeightSum, "an int8 sum that could pass 32 bits");
    lack_if(problem.zero_points.weights.has_value(), "zero points on the weights");
    lack_if(varies(problem.scales.input), "input scales that are not common");
    const auto mask = [](const std::optional<Policy>& policy) { return policy ? policy->mask : 0; };
    const int64_t activations = mask(problem.scales.output) | mask(problem.zero_points.input) |
                                mask(problem.zero_points.output);
    const int64_t weights = mask(problem.scales.weights);
    // The weights' second axis is the output channels only after an axis of groups.
    const bool by_outputs = weights < 2 || (weights == 3 && descriptor_.integers.contains("g"));
    lack_if((activations & ~2) != 0 || !by_outputs, kOffTheChannels);
    check_zero_points();
  }

  void read_conv() {
    Problem& problem = problem_;
    const Direction direction = settings_.direction.value_or(parse_direction("FWD_B"));
    problem.direction = direction;
    problem.algorithm = algorithm({{"auto", TILEFOLD_ALGORITHM_AUTO},
                                   {"direct", TILEFOLD_ALGORITHM_DIRECT},
                                   {"wino winograd", TILEFOLD_ALGORITHM_WINOGRAD}},
                                  "auto, direct and wino");
    problem.training = direction.pass != TILEFOLD_FORWARD;
    problem.has_bias =
        direction.has_bias || (settings_.bias_type && direction.pass != TILEFOLD_BACKWARD_DATA);
    const std::vector<int32_t> type = types(3, "one type, or three as src:wei:dst");
    const ConvShape given = conv_shape(descriptor_, driver_ == "deconv");
    lack_if(problem.algorithm == TILEFOLD_ALGORITHM_WINOGRAD && !winograd_applies(given),
            "Winograd needs windows that overlap, and no stride that skips inputs");
    read_shape(given);

    const ConvShape& shape = problem.shape;
    const auto& [input, weights, output] = settings_.strides;
    const Tag output_tag = settings_.output_tag.value_or(Tag{"axb"});
    problem.input =
        fitted(format_of(shape.input(), type[0], settings_.input_tag.value_or(Tag{"axb"}), input));
    problem.weights = fitted(weights_format(shape, type[1], settings_.weights_tag, weights));
    problem.bias = {{shape.output_channels}, {1}, settings_.bias_type.value_or(TILEFOLD_F32)};
    problem.output = fitted(format_of(shape.output(), type[2], output_tag, output));
    read_post_ops(output_tag);
    check_conv_types();
  }

  void read_lrn() {
    problem_.operation = Operation::lrn;
    read_direction_without_weights();
    problem_.lrn = lrn_formula(descriptor_);
    problem_.lrn.within = algorithm({{"across", 0}, {"within", 1}}, "across and within") == 1;
    Shape shape = tensor_shape(descriptor_);
    if (settings_.batch > 0) shape[0] = settings_.batch;
    problem_.input = fitted(format_of(shape, types(1, "one type")[0], settings_.tag));
    problem_.output = problem_.input;
    lack_if(!is_float(problem_.input), "LRN in integers");
    lack_if(!settings_.post_ops.empty(), "post-ops on LRN");
    lack_if(problem_.is_quantized(), "scales or zero points on LRN");
  }

  void read_pool() {
    Problem& problem = problem_;
    problem.operation = Operation::pool;
    read_direction_without_weights();
    problem.pool_kind =
        algorithm({{"max pooling_max", TILEFOLD_POOL_MAX},
                   {"avg_np pooling_avg_exclude_padding", TILEFOLD_POOL_AVERAGE},
                   {"avg_p pooling_avg_include_padding", TILEFOLD_POOL_AVERAGE_WITH_PADDING}},
                  "max, avg_np and avg_p");
    read_shape(pool_shape(descriptor_));
    const std::vector<int32_t> type = types(2, "one type, or two as src:dst");
    problem.input = fitted(format_of(problem.shape.input(), type[0], settings_.tag));
    problem.output = fitted(format_of(problem.shape.output(), type[1], settings_.tag));
    read_post_ops(settings_.tag);
    lack_if(problem.is_quantized(), "scales or zero points on pooling");
    lack_if(problem.direction.pass != TILEFOLD_FORWARD &&
                !(is_float(problem.input) && is_float(problem.output)),
            "a gradient in integers");
  }

  void read_reorder() {
    Problem& problem = problem_;
    problem.operation = Operation::reorder;
    problem.direction = parse_direction("FWD_I");
    const Shape& shape = descriptor_.dims;
    if (shape.size() > TILEFOLD_MAX_RANK) return settings_.lack("a tensor of over five axes");
    lack_if(!settings_.post_ops.empty(), "post-ops on a reorder");
    const std::vector<int32_t> type = types(2, "one type, or two as src:dst");
    if ((settings_.input_type || settings_.output_type) && settings_.types != Settings().types) {
      throw UsageError("give a reorder's types by --dt, or by --sdt and --ddt, but not by both");
    }
    const Tag plain{"abx"};
    problem.input = fitted(format_of(shape, settings_.input_type.value_or(type[0]),
                                     settings_.input_tag.value_or(plain), settings_.strides[0]));
    problem.output = fitted(format_of(shape, settings_.output_type.value_or(type[1]),
                                      settings_.output_tag.value_or(plain), settings_.strides[2]));
    uint64_t axes = 0;
    for (const Policies& policies : {problem.scales, problem.zero_points}) {
      if (policies.weights) throw UsageError("reorder has no wei; its tensors are src and dst");
      for (const std::optional<Policy>& policy : {policies.input, policies.output}) {
        if (policy) axes |= static_cast<uint64_t>(policy->mask);
      }
    }
    problem.quantized_axis = axes == 0 ? 0 : static_cast<size_t>(std::countr_zero(axes));
    lack_if(std::popcount(axes) > 1 || problem.quantized_axis >= shape.size(),
            "scales or zero points that are not along one axis");
    check_zero_points();
  }

  std::string_view driver_;
  const Descriptor& descriptor_;
  Settings settings_;
  Problem problem_;
};

}  // namespace

std::string Problem::text() const { return join(words); }

double Problem::operations() const {
  if (operation != Operation::conv) return 0;
  return 2 * static_cast<double>(shape.windows()) *
         static_cast<double>(element_count(weights.shape));
}

int64_t Problem::terms() const {
  if (operation == Operation::reorder) return 1;
  if (operation == Operation::pool) {
    int64_t window = 1;
    for (const ConvAxis& axis : shape.axes) window *= std::min(axis.kernel, axis.input);
    return window;
  }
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

bool Problem::saves_input() const {
  return direction.pass == TILEFOLD_BACKWARD_DATA &&
         (operation == Operation::lrn ||
          (operation == Operation::pool && pool_kind == TILEFOLD_POOL_MAX));
}

Problem Problem::in_f32() const {
  Problem twin = *this;
  for (Format* format : {&twin.input, &twin.weights, &twin.bias, &twin.output}) {
    format->type = TILEFOLD_F32;
  }
  for (Format& operand : twin.operands) operand.type = TILEFOLD_F32;
  for (PostOpSpec& op : twin.post_ops) op.type = TILEFOLD_F32;
  twin.scales = twin.zero_points = {};
  return twin;
}

void Problem::use_training_conv() {
  if (operation != Operation::conv || training || !post_ops.empty() || is_int8() ||
      !is_float(bias)) {
    return;
  }
  training = true;
  words.insert(words.begin(), "--training");
}

bool can_run(const Driver& driver) { return driver.name != "ip"; }

std::variant<Problem, Skip> make_problem(const Driver& driver, const Descriptor& descriptor,
                                         const Settings& settings) {
  if (!can_run(driver)) return Skip{"the " + std::string(driver.name) + " driver"};
  return ProblemMaker(driver, descriptor, settings).make();
}

}  // namespace tilefold::cli
