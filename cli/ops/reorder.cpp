// The driver of reorder: a copy between layouts and types, with scales and zero points.
#include <array>
#include <bit>
#include <cmath>

#include "cli/ops/core/common_layers.hpp"
#include "cli/ops/drivers.hpp"
#include "cli/text.hpp"

namespace tilefold::cli {
namespace {

void read_reorder(ProblemReader& reader) {
  Problem& problem = reader.problem;
  problem.direction = parse_direction("FWD_I");
  const Shape& shape = reader.descriptor.dims;
  if (shape.size() > TILEFOLD_MAX_RANK) return reader.settings.lack("a tensor of over five axes");
  reader.skip_if(!reader.settings.post_ops.empty(), "post-ops on a reorder");
  reader.read_input_and_output(shape);
  uint64_t axes = 0;  // Those along which a scale or a zero point varies, as bits.
  for (const Policies& policies : {problem.scales, problem.zero_points}) {
    if (policies.weights) throw UsageError("reorder has no wei; its tensors are src and dst");
    for (const std::optional<Policy>& policy : {policies.input, policies.output}) {
      if (policy) axes |= static_cast<uint64_t>(policy->mask);
    }
  }
  problem.axis = axes == 0 ? 0 : static_cast<size_t>(std::countr_zero(axes));
  reader.skip_if(std::popcount(axes) > 1 || problem.axis >= shape.size(),
                 "scales or zero points that are not along one axis");
  reader.skip_zero_points_out_of_range();
}

void run_reorder(const ConstTensor& input, const Tensor& output, int32_t axis, const Call& call) {
  reorder(input, output, call, axis);
}

// Most values are in or near the range of 8 bits, and some of those tie in rounding. A check also
// gets values of any size, infinities and NaN.
Array::Draw reorder_input(const Problem& problem, Values values) {
  const int32_t type = problem.input.type;
  Array::Draw near = uniform_values(type, 300, 0.25);
  if (values == Values::reals) return near;
  return [=](const Index& index, Random& random) -> double {
    constexpr std::array<double, 4> kSpecial = {NAN, INFINITY, -INFINITY, 0x1p31};
    const int64_t kind = random.below(32);
    if (kind == 0) return kSpecial[random.next() % kSpecial.size()];
    if (kind > 12) return near(index, random);
    const double fraction = random.next() * 0x1p-31 - 1;
    const int exponent = static_cast<int>(random.below(number_type(type).is_integer() ? 32 : 58));
    return std::ldexp(fraction, 32 - exponent);
  };
}

std::vector<Truth> reorder_truths(const Problem& problem, const Data& data) {
  const auto finish = [&](const Index& index, Expected x) {
    const auto& [input, weights, output] = data.parameters.quantizers;
    const int64_t channel = index[problem.axis];
    return quantized(dequantized(x, input.zero_point(channel), input.scale(channel)),
                     output.scale(channel), output.zero_point(channel));
  };
  return {{.sum = [&](const Index& index) { return data.input.at(index); },
           .finish = finish,
           .verbatim = problem.input.type == problem.output.type && !problem.is_quantized()}};
}

}  // namespace

const Driver kReorder = {
    .name = "reorder",
    .flags = "sdt ddt stag dtag strides oflag cross-engine runtime-dim-mask",
    .read = read_reorder,
    .layer = construct<FunctionLayer<run_reorder>>,
    .input = reorder_input,
    .truths = reorder_truths,
};

}  // namespace tilefold::cli
