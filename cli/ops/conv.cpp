// The drivers of convolution and of transposed convolution.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "cli/benchdnn/attributes.hpp"
#include "cli/ops/core/cropped_input.hpp"
#include "cli/ops/core/int8_data.hpp"
#include "cli/ops/drivers.hpp"
#include "reference/conv.hpp"

namespace tilefold::cli {
namespace {

constexpr std::array kConvAlgorithms = {
    NamedAlgorithm{"auto", TILEFOLD_ALGORITHM_AUTO},
    NamedAlgorithm{"direct", TILEFOLD_ALGORITHM_DIRECT},
    NamedAlgorithm{"wino winograd", TILEFOLD_ALGORITHM_WINOGRAD}};

// The weights' format. In benchdnn, grouped weights have the group as an axis of its own. Here the
// group and the channel within it are one axis, so the layout must keep the two together.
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

void skip_unsupported_types(ProblemReader& reader) {
  const Problem& problem = reader.problem;
  if (!problem.is_int8()) {
    reader.skip_if(
        !problem.input.is_float() || !problem.weights.is_float() || !problem.output.is_float(),
        "integers without s8 weights");
    reader.skip_if(problem.direction.pass == TILEFOLD_BACKWARD_WEIGHTS && !problem.bias.is_float(),
                   "a gradient in integers");
    reader.skip_if(problem.is_quantized(), "scales or zero points on a float convolution");
    return;
  }
  reader.skip_if(number_type(problem.input.type).bytes != 1,
                 "s8 weights under an input that is not 8-bit");
  reader.skip_if(problem.training, "a gradient in integers");
  reader.skip_if(problem.shape.terms() > kMaxWeightSum, "an int8 sum that could pass 32 bits");
  reader.skip_if(problem.zero_points.weights.has_value(), "zero points on the weights");
  reader.skip_if(varies(problem.scales.input), "input scales that are not common");
  const auto mask = [](const std::optional<Policy>& policy) { return policy ? policy->mask : 0; };
  const int64_t activations = mask(problem.scales.output) | mask(problem.zero_points.input) |
                              mask(problem.zero_points.output);
  const int64_t weights = mask(problem.scales.weights);
  // The weights' second axis is the output channels only after an axis of groups.
  const bool by_outputs = weights < 2 || (weights == 3 && reader.descriptor.integers.contains("g"));
  reader.skip_if((activations & ~2) != 0 || !by_outputs, kOffTheChannels);
  reader.skip_zero_points_out_of_range();
}

void read_conv(ProblemReader& reader) {
  if (reader.problem.driver == &kConv) {
    if (const auto spec = std::exchange(reader.settings.depthwise, {}))
      return read_fused_conv(reader, *spec);
  }
  const Settings& settings = reader.settings;
  Problem& problem = reader.problem;
  const Direction direction = settings.direction.value_or(parse_direction("FWD_B"));
  problem.direction = direction;
  reader.read_algorithm();
  problem.training = direction.pass != TILEFOLD_FORWARD;
  problem.has_bias =
      direction.has_bias || (settings.bias_type && direction.pass != TILEFOLD_BACKWARD_DATA);
  const std::vector<int32_t> type = reader.types(3, "one type, or three as src:wei:dst");
  const ConvShape given = conv_shape(reader.descriptor, problem.driver == &kDeconv);
  reader.skip_if(problem.algorithm == TILEFOLD_ALGORITHM_WINOGRAD && !winograd_applies(given),
                 "Winograd needs windows that overlap, and no stride that skips inputs");
  reader.read_windows(given);

  const ConvShape& shape = problem.shape;
  const auto& [input, weights, output] = settings.strides;
  const Tag output_tag = settings.output_tag.value_or(Tag{"axb"});
  problem.input = reader.fitted(
      format_of(shape.input(), type[0], settings.input_tag.value_or(Tag{"axb"}), input));
  problem.weights = reader.fitted(weights_format(shape, type[1], settings.weights_tag, weights));
  problem.bias = {{shape.output_channels}, {1}, settings.bias_type.value_or(TILEFOLD_F32)};
  problem.output = reader.fitted(format_of(shape.output(), type[2], output_tag, output));
  reader.read_post_ops(output_tag);
  skip_unsupported_types(reader);

  // Each window takes a product and a sum for each weight, also where it covers padding.
  const int64_t weight_count = element_count(shape.weights());
  problem.operations = 2 * static_cast<double>(shape.windows()) * static_cast<double>(weight_count);
  if (direction.pass == TILEFOLD_BACKWARD_WEIGHTS) {
    problem.terms = std::max<int64_t>(shape.windows(), 1);
  } else {
    problem.terms = problem.is_forward() ? shape.terms() : weight_count / shape.input_channels;
  }
}

ConvOptions options_of(const Problem& problem, const Parameters& parameters) {
  const WindowOptions window(problem.shape);
  return {.stride = window.stride,
          .padding = Padding::sides(window.before, window.after),
          .dilation = window.dilation,
          .groups = problem.shape.groups,
          .transposed = problem.shape.transposed,
          .output_padding = window.output_padding,
          .algorithm = static_cast<Algorithm>(problem.algorithm),
          .post_ops = post_ops_of(problem, parameters)};
}

std::optional<Tensor> bias_of(const Problem& problem, const Parameters& parameters) {
  return problem.has_bias ? std::optional(tensor_of(parameters.bias)) : std::nullopt;
}

class InferenceLayer : public Layer {
 public:
  InferenceLayer(const Problem& problem, const Parameters& parameters)
      : conv_(tensor_of(parameters.weights), bias_of(problem, parameters),
              options_of(problem, parameters)),
        input_(problem),
        output_(tensor_of(problem.output)),
        extras_(problem, parameters) {}

  size_t scratch_bytes() const override {
    return conv_.scratch_bytes(input_.layout(), output_, extras_.call());
  }

  void prepare() const override { conv_.prepare(input_.layout(), output_, extras_.call()); }

  void run(const Activations& tensors, std::span<std::byte> scratch) const override {
    conv_(input_.of(tensors.input), with_data(output_, tensors.output), extras_.call(scratch));
  }

 private:
  Conv conv_;
  CroppedInput input_;
  ConstTensor output_;  // It has no data.
  CallExtras extras_;
};

class TrainingLayer : public Layer {
 public:
  TrainingLayer(const Problem& problem, const Parameters& parameters)
      : conv_(problem.weights.shape, options_of(problem, parameters)),
        pass_(static_cast<Pass>(problem.direction.pass)),
        input_(problem),
        output_(tensor_of(problem.output)),
        parameters_(parameters),
        weights_(tensor_of(parameters.weights)),
        bias_(bias_of(problem, parameters)) {}

  size_t scratch_bytes() const override {
    return conv_.scratch_bytes(pass_, input_.layout(), weights_, bias_, output_);
  }

  void prepare() const override { conv_.prepare(pass_, input_.layout(), weights_, bias_, output_); }

  void run(const Activations& tensors, std::span<std::byte> scratch) const override {
    const Tensor input = input_.of(tensors.input);
    const Tensor output = with_data(output_, tensors.output);
    const Call call{.scratch = scratch};
    if (pass_ == Pass::forward) {
      conv_.forward(input, weights_, bias_, output, call);
    } else if (pass_ == Pass::backward_weights) {
      conv_.backward_weights(output, input, weights_, bias_, call);
    } else {
      conv_.backward_data(output, weights_, input, call);
      input_.zero_the_rest(tensors.input);
    }
  }

 private:
  TrainingConv conv_;
  Pass pass_;
  CroppedInput input_;
  ConstTensor output_;     // It has no data.
  Parameters parameters_;  // Keeps the memory of the views below.
  Tensor weights_;
  std::optional<Tensor> bias_;
};

std::unique_ptr<Layer> conv_layer(const Problem& problem, const Parameters& parameters) {
  if (problem.training) return std::make_unique<TrainingLayer>(problem, parameters);
  return std::make_unique<InferenceLayer>(problem, parameters);
}

// The scale of the weights. Products of small integers have random signs, so a sum of n stays near
// 7.5 sqrt(n), which is far below 2^24 for any n that fits in memory. If there are post-ops, the
// scale brings sums to where those functions bend. It is a power of two, which keeps them exact.
float factor_scale(const Problem& problem, Values values) {
  const float root = std::sqrt(static_cast<float>(problem.terms));
  if (values == Values::reals) return 3 / root;
  return problem.post_ops.empty() ? 1 : std::ldexp(1.0F, -std::ilogb(root) - 2);
}

// The values of the other factor. Small integers would leave a 16-bit type's last bits 0, and its
// results nothing to round. So these take 11 bits, as long as sums stay exact.
Array::Draw conv_activations(const Problem& problem, Values values) {
  const bool all_f32 = problem.input.type == TILEFOLD_F32 && problem.weights.type == TILEFOLD_F32 &&
                       problem.output.type == TILEFOLD_F32;
  if (all_f32 || values == Values::reals || problem.terms > 1 << 16) return nonzero_values(values);
  return uniform_values(TILEFOLD_F32, 4, 0x1p-9);
}

Array::Draw conv_input(const Problem& problem, Values values) {
  return problem.is_int8() ? int8_input(problem) : conv_activations(problem, values);
}

Array::Draw conv_weights(const Problem& problem, Values values) {
  if (problem.is_int8()) return int8_weights(problem, values);
  return nonzero_values(values, factor_scale(problem, values));
}

// In a weight gradient, the output's gradient is the factor that the weights are elsewhere.
Array::Draw conv_grad_output(const Problem& problem, Values values) {
  if (problem.direction.pass == TILEFOLD_BACKWARD_WEIGHTS) return conv_weights(problem, values);
  return conv_activations(problem, values);
}

// Direct convolution is exact on integers. Winograd rounds anyway, so it is checked on reals.
Values conv_checked_on(const Problem& problem) {
  const bool may_round =
      !problem.is_int8() &&
      std::ranges::any_of(problem.shape.axes, [](const ConvAxis& axis) { return axis.kernel > 1; });
  return may_round && explain_problem(problem).winograd ? Values::reals : Values::integers;
}

// The two tensors that a convolution or its data gradient multiplies. They are laid out with the
// summed channels adjacent, which makes the reference fast.
struct Factors {
  Factors(const Problem& problem, const Array& source, const Array& given_weights)
      : activations(source), weights(given_weights) {
    // So few are not worth a copy.
    if (source.format().shape[1] / problem.shape.groups < 8) return;
    const bool gathers = problem.is_forward() != problem.shape.transposed;
    activations = source.in_order("axb");
    weights = given_weights.in_order(gathers ? "axb" : "bxa");
  }

  Array activations;
  Array weights;
};

Truth output_truth(const Problem& problem, const Data& data, Tolerance tolerance) {
  const Factors factors(problem, data.input, data.parameters.weights);
  const ConvReference reference{problem.shape, factors.activations.view(), factors.weights.view(),
                                data.parameters.bias.view(), reference_post_ops(problem, data)};
  Truth truth{[reference, factors](const Index& index) { return reference.sum(index); },
              problem.terms, tolerance};
  if (!problem.post_ops.empty()) {
    truth.finish = [=](const Index& index, Expected x) { return reference.finish(index, x); };
  }
  return truth;
}

Truth data_gradient_truth(const Problem& problem, const Data& data, Tolerance tolerance) {
  const Factors factors(problem, data.output, data.parameters.weights);
  return {[&, factors](const Index& index) {
            return data_gradient(problem.shape, factors.activations.view(), factors.weights.view(),
                                 index);
          },
          problem.terms, tolerance};
}

// The input less its zero point, so that the reference can pad it with zeros.
Array centred_input(const Problem& problem, const Data& data) {
  if (!problem.zero_points.input) return data.input;
  return {plain_format(problem.input.shape, TILEFOLD_F32, "axb"), Memory::guarded, 0,
          [&](const Index& index, Random& /*random*/) {
            return double{data.input.view()[index]} -
                   data.parameters.quantizers.input.zero_point(index[1]);
          }};
}

Truth int8_truth(const Problem& problem, const Data& data) {
  const Parameters& parameters = data.parameters;
  const Factors factors(problem, centred_input(problem, data), parameters.weights);
  const auto sum = [&, factors](const Index& index) {
    return conv_output(problem.shape, factors.activations.view(), factors.weights.view(), index);
  };
  const auto finish = [&, post_ops = reference_post_ops(problem, data)](const Index& index,
                                                                        Expected x) {
    const auto& [input, weights, output] = parameters.quantizers;
    const int64_t channel = index[1];
    x = dequantized(x, 0, double{input.scale(0)} * weights.scale(channel),
                    problem.has_bias ? parameters.bias.at({channel}) : 0);
    x = apply_post_ops(post_ops, problem.output.shape.size(), index, x);
    return quantized(x, output.scale(channel), output.zero_point(channel));
  };
  const bool verbatim = problem.output.type == TILEFOLD_S32 && !problem.has_bias &&
                        problem.post_ops.empty() && problem.scales == Policies{} &&
                        !problem.zero_points.output;
  return {sum, problem.terms, {}, finish, verbatim};
}

std::vector<Truth> weight_truths(const Problem& problem, const Data& data, Tolerance tolerance) {
  // A sum reads one channel of each tensor. Unless channels come first, each value costs a cache
  // line.
  const Array input = data.input.in_order("abx");
  const Array grad_output = data.output.in_order("abx");
  const auto weight = [=, &problem](const Index& index) {
    return weight_gradient(problem.shape, grad_output.view(), input.view(), index);
  };
  const auto bias = [=](const Index& index) { return bias_gradient(grad_output.view(), index[0]); };
  std::vector<Truth> truths = {{weight, problem.terms, tolerance}};
  if (problem.has_bias) truths.push_back({bias, problem.terms, tolerance});
  return truths;
}

std::vector<Truth> conv_truths(const Problem& problem, const Data& data) {
  if (problem.is_int8()) return {int8_truth(problem, data)};
  constexpr double kWinogradL2 = 2e-5;
  const Tolerance tolerance =
      data.values == Values::reals
          ? Tolerance{.l2 = kWinogradL2, .element = {.absolute = kOutlier * kWinogradL2}}
          : Tolerance{};
  switch (problem.direction.pass) {
    case TILEFOLD_FORWARD: return {output_truth(problem, data, tolerance)};
    case TILEFOLD_BACKWARD_WEIGHTS: return weight_truths(problem, data, tolerance);
    default: return {data_gradient_truth(problem, data, tolerance)};
  }
}

constexpr Driver conv_driver(std::string_view name) {
  return {.name = name,
          .keys = "g mb ic oc id ih iw od oh ow kd kh kw sd sh sw pd ph pw dd dh dw",
          .flags = "dir cfg bia-dt alg stag wtag dtag strides mb",
          .algorithms = kConvAlgorithms,
          .read = read_conv,
          .layer = conv_layer,
          .input = conv_input,
          .weights = conv_weights,
          .grad_output = conv_grad_output,
          .checked_on = conv_checked_on,
          .truths = conv_truths};
}

}  // namespace

const Driver kConv = conv_driver("conv");
const Driver kDeconv = conv_driver("deconv");

}  // namespace tilefold::cli
