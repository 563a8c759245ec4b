// The driver of pooling.
#include <algorithm>
#include <map>

#include "cli/ops/core/common_layers.hpp"
#include "cli/ops/core/cropped_input.hpp"
#include "cli/ops/drivers.hpp"
#include "reference/pool.hpp"

namespace tilefold::cli {
namespace {

constexpr std::array kPoolKinds = {
    NamedAlgorithm{"max pooling_max", TILEFOLD_POOL_MAX},
    NamedAlgorithm{"avg_np pooling_avg_exclude_padding", TILEFOLD_POOL_AVERAGE},
    NamedAlgorithm{"avg_p pooling_avg_include_padding", TILEFOLD_POOL_AVERAGE_WITH_PADDING}};

// Pooling has the windows of a convolution with a group for each channel.
ConvShape pool_shape(Descriptor descriptor) {
  std::map<std::string, int64_t>& values = descriptor.integers;
  values["g"] = values["oc"] = descriptor.positive("ic");
  // Unlike a convolution's, a dilation alone does not open its axis.
  for (const std::string letter : {"d", "h", "w"}) {
    if (!values.contains("i" + letter)) values.erase("d" + letter);
  }
  return conv_shape(descriptor, false);
}

void read_pool(ProblemReader& reader) {
  Problem& problem = reader.problem;
  const Tag& tag = reader.settings.tag;
  reader.read_direction_without_weights();
  reader.read_algorithm();
  reader.read_windows(pool_shape(reader.descriptor));
  const std::vector<int32_t> type = reader.types(2, "one type, or two as src:dst");
  problem.input = reader.fitted(format_of(problem.shape.input(), type[0], tag));
  problem.output = reader.fitted(format_of(problem.shape.output(), type[1], tag));
  reader.read_post_ops(tag);
  reader.skip_if(problem.is_quantized(), "scales or zero points on pooling");
  reader.skip_if(!problem.is_forward() && !(problem.input.is_float() && problem.output.is_float()),
                 "a gradient in integers");

  problem.saves_input = !problem.is_forward() && problem.algorithm == TILEFOLD_POOL_MAX;
  for (const ConvAxis& axis : problem.shape.axes)
    problem.terms *= std::min(axis.kernel, axis.input);
}

Pool pool_of(const Problem& problem, const Parameters& parameters) {
  const WindowOptions window(problem.shape);
  return {static_cast<PoolKind>(problem.algorithm),
          window.kernel,
          {.stride = window.stride,
           .padding = Padding::sides(window.before, window.after),
           .dilation = window.dilation,
           .post_ops = post_ops_of(problem, parameters)}};
}

// Going forward, these values sum exactly, and results pass both ends of the 8-bit types. A
// gradient gets few distinct values, so that many maxima tie.
Array::Draw pool_input(const Problem& problem, Values /*values*/) {
  const int32_t type = problem.input.type;
  if (!problem.is_forward()) return uniform_values(type, 8);
  const bool wide = type == TILEFOLD_S32 && problem.algorithm == TILEFOLD_POOL_MAX;
  return uniform_values(type, wide ? 0x1p24 : 300, 0.25);
}

// An average's shares are rounded. They get one sign, so that their sum's error is relative to it.
Array::Draw pool_grad_output(const Problem& problem, Values /*values*/) {
  return uniform_values(problem.algorithm == TILEFOLD_POOL_MAX ? TILEFOLD_F32 : TILEFOLD_U8, 255);
}

std::vector<Truth> pool_truths(const Problem& problem, const Data& data) {
  const PoolReference pool{problem.algorithm, problem.shape.axes,
                           number_type(problem.input.type).lowest};
  const bool maximum = problem.algorithm == TILEFOLD_POOL_MAX;
  const int64_t terms = problem.terms;
  // The tolerance for a sum of so many terms of one sign, each of which may have been rounded
  // twice.
  const auto rounded_sum = [&](int64_t count) {
    return Tolerance{
        .element = {.relative = maximum ? 0 : 0x1p-24 * static_cast<double>(count + 2)}};
  };
  if (problem.is_forward()) {
    const bool passes_24_bits = problem.input.type == TILEFOLD_U8 && 255 * terms > 1 << 24;
    return {
        {[&, pool](const Index& index) { return pool.total(data.input.view(), index); }, 8 * terms,
         passes_24_bits ? rounded_sum(terms) : Tolerance{},
         [&, pool, post_ops = reference_post_ops(problem, data)](const Index& index, Expected x) {
           return apply_post_ops(post_ops, problem.output.shape.size(), index,
                                 quantized(x, pool.divisor(index)));
         }}};
  }
  int64_t overlap = 1;  // The most windows that hold one input.
  for (const ConvAxis& axis : problem.shape.axes) {
    overlap *= std::min({axis.kernel, axis.output, (axis.window() - 1) / axis.stride + 1});
  }
  return {{pool.gradient(data.output.view(), data.saved_input.view()), 8 * terms * overlap,
           rounded_sum(overlap)}};
}

}  // namespace

const Driver kPool = {
    .name = "pool",
    .keys = "mb ic id ih iw od oh ow kd kh kw sd sh sw pd ph pw dd dh dw",
    .flags = "dir cfg alg tag mb",
    .algorithms = kPoolKinds,
    .read = read_pool,
    .layer = construct<LayerWithGradient<Pool, pool_of>>,
    .input = pool_input,
    .grad_output = pool_grad_output,
    .truths = pool_truths,
};

}  // namespace tilefold::cli
