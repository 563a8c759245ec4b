#include "cli/ops/core/int8_data.hpp"

#include <algorithm>
#include <cmath>

#include "reference/number_type.hpp"

namespace tilefold::cli {
namespace {

// An element's place if the axes from 2 on were merged into `first`.
int64_t flattened(int64_t first, const Index& index, const Shape& shape) {
  for (size_t axis = 2; axis < shape.size(); ++axis) first = first * shape[axis] + index[axis];
  return first;
}

struct WeightPlace {
  int64_t channel;  // The output channel.
  int64_t term;     // The place within that channel's sum.
};

WeightPlace place_of(const Problem& problem, const Index& index) {
  const ConvShape& shape = problem.shape;
  if (!shape.transposed) return {index[0], flattened(index[1], index, problem.weights.shape)};
  const int64_t inputs = shape.input_channels / shape.groups;
  return {index[0] / inputs * (shape.output_channels / shape.groups) + index[1],
          flattened(index[0] % inputs, index, problem.weights.shape)};
}

double middle_of(int32_t type) { return type == TILEFOLD_U8 ? 128 : 0; }

template <class T, class Draw>
std::vector<T> values_of(const std::optional<Policy>& policy, int64_t channels, const Draw& draw) {
  if (!policy) return {};
  if (!varies(policy)) return {static_cast<T>(policy->value)};
  std::vector<T> values;
  for (int64_t channel = 0; channel < channels; ++channel) {
    values.push_back(static_cast<T>(draw(channel)));
  }
  return values;
}

// A scale of about that size. Every other channel gets a power of two, with which the formula is
// exact and rounding meets ties.
double scale_near(double size, int64_t channel) {
  return channel % 2 == 0 ? std::ldexp(1.0, std::ilogb(size)) : size;
}

// The root mean square of each output channel's sums.
std::vector<double> sum_sizes(const Problem& problem, const Array& weights) {
  const auto channels = static_cast<size_t>(problem.shape.output_channels);
  std::vector<double> sums(channels);
  std::vector<double> sizes(channels);
  for_each_index(problem.weights.shape, [&](const Index& index) {
    const auto channel = static_cast<size_t>(place_of(problem, index).channel);
    const double weight = weights.view()[index];
    sums[channel] += weight;
    sizes[channel] += weight * weight;
  });
  const std::optional<Policy>& zero_point = problem.zero_points.input;
  const double mean =
      varies(zero_point) ? 0 : middle_of(problem.input.type) - zero_point.value_or(Policy{}).value;
  const double deviation = 256 / std::sqrt(12.0);
  for (size_t i = 0; i < channels; ++i) {
    sizes[i] = std::hypot(mean * sums[i], deviation * std::sqrt(sizes[i]), 1.0);
  }
  return sizes;
}

}  // namespace

Array::Draw int8_input(const Problem& problem) {
  const Format& format = problem.input;
  const int64_t pixels = element_count(format.shape) / format.shape[1];
  const double lowest = number_type(format.type).lowest;
  return [=](const Index& index, Random& random) {
    const bool extreme =
        pixels > 1 ? 4 * flattened(index[0], index, format.shape) < pixels : index[1] < 4;
    if (extreme) return format.type == TILEFOLD_U8 ? 255.0 : -128.0;
    return lowest + static_cast<double>(random.below(256));
  };
}

Array::Draw int8_weights(const Problem& problem, Values values) {
  const int64_t terms = problem.shape.terms();
  const int64_t lowest = -std::min<int64_t>(kMaxWeightSum / terms, 128);
  const int64_t highest = std::min<int64_t>(-lowest, 127);
  const auto draw = [=, &problem](const Index& index, Random& random) -> int64_t {
    const int64_t any = lowest + random.below(highest - lowest + 1);
    // Without VNNI, oneDNN adds pairs of products in 16 bits, and may drop a weight's last bit.
    if (values == Values::reals) return any / 4 * 2;
    const auto [channel, term] = place_of(problem, index);
    switch (channel % 7) {  // 7 divides no vector's length, so every lane meets every case.
      case 0: return 2 * term < terms ? lowest : any;
      case 1: return lowest;
      case 2: return random.below(terms) >= 3 ? 0 : 2 * random.below(2) - 1;
      case 3: return highest;
      default: return any;
    }
  };
  return [draw](const Index& index, Random& random) {
    return static_cast<double>(draw(index, random));
  };
}

PerTensor<Quantizer> draw_quantizers(const Problem& problem, const Array& weights) {
  Random random(2);
  const auto quantizer = [&](const Format& tensor, const std::optional<Policy>& scale,
                             const std::optional<Policy>& zero_point, int64_t reach) {
    const int64_t channels = tensor.shape[problem.axis];
    return Quantizer{
        values_of<float>(
            scale, channels,
            [&](int64_t channel) { return scale_near(1.25 + 0.75 * random.real(), channel); }),
        values_of<int32_t>(zero_point, channels, [&](int64_t /*channel*/) {
          return middle_of(tensor.type) + static_cast<double>(random.below(2 * reach) - reach);
        })};
  };
  const Policies& scales = problem.scales;
  PerTensor<Quantizer> all{
      .input = quantizer(problem.input, scales.input, problem.zero_points.input, 128),
      .output = quantizer(problem.output, scales.output, problem.zero_points.output, 32)};

  const std::vector<double> sizes =
      varies(scales.weights) ? sum_sizes(problem, weights) : std::vector<double>();
  const bool integers = number_type(problem.output.type).is_integer();
  all.weights.scales = values_of<float>(scales.weights, std::ssize(sizes), [&](int64_t channel) {
    const double wanted = integers ? 60 * all.output.scale(channel) : 2;
    return scale_near(wanted / all.input.scale(0) / sizes[static_cast<size_t>(channel)], channel);
  });
  return all;
}

}  // namespace tilefold::cli
