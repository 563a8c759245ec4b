// A layer that measures its output gives a norm the bits that a pass of its own would.
#include "ops/conv/planning/explain.hpp"
#include "ops/norm/coefficients.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/case.hpp"
#include "tests/support/property.hpp"

namespace tilefold::impl {
namespace {

// Calls convolve(call) with a table of NaNs, so a piece that is left out shows.
std::string moments_fault(const Case& data, const conv::Layer& layer, int workers,
                          const std::function<void(const Call&)>& convolve) {
  data.run(layer, workers);  // This stores the input.
  Call call = data.call(workers);
  const Shape table_shape = PieceCut(call.output.shape).table_shape();
  std::vector<float> table(table_shape.elements(), std::nanf(""));
  const Tensor moments = Tensor::dense(table.data(), table_shape);
  call.moments = moments;
  convolve(call);

  const norm::Coefficients norm(0, 1e-5F, layer.cpu());
  const Shape shape = norm.output_shape(call.output.shape);
  std::vector<float> apart(shape.elements());
  std::vector<float> fused(shape.elements());
  norm.run({.input = call.output, .output = Tensor::dense(apart.data(), shape)});
  Tensor unread = call.output;
  unread.data = nullptr;
  norm.run(
      {.input = unread, .output = Tensor::dense(fused.data(), shape), .operands = {&moments, 1}});
  return same_values({apart.begin(), apart.end()}, {fused.begin(), fused.end()})
             ? ""
             : "other coefficients";
}

std::string moments_fault_of_a_plan(const CaseSpec& spec, bool winograd, const Target& target) {
  const Case data(spec);
  if (one_in(4)) data.input()[reference::Index{}] = 1e9F;  // Its tile is computed again directly.
  const Cpu cpu = draw_small_cpu(target);
  const auto layer = data.make_layer(cpu, winograd);
  const int workers = int(draw(1, 3));
  const conv::Problem problem = layer->problem_of(data.call(workers));
  const conv::Menu menu{!winograd,
                        winograd ? conv::legal_tiles(problem) : std::vector<conv::Tile>{}};
  const std::vector<conv::Scheme> schemes = conv::candidate_schemes(problem, menu, cpu, workers);
  conv::Scheme scheme = schemes[draw(0, std::ssize(schemes) - 1)];
  scheme.workers = workers;
  const std::string fault = moments_fault(data, *layer, workers, [&](const Call& call) {
    const auto plan = conv::make_plan(problem, scheme, cpu);
    plan->measure_output(call, target);
    layer->run_with(*plan, call);
  });
  return fault.empty()
             ? ""
             : concat(fault, ": ", conv::describe(scheme, problem, cpu).name, spec.text());
}

using OutputMoments = BackendTest;
ON_ALL_BACKENDS(OutputMoments);

TEST_P(OutputMoments, ComeFromEveryPlan) {
  check_property(is_native() ? 60 : 3, [] {
    const bool winograd = one_in(2);
    CaseSpec spec = one_in(3) ? draw_real_case(winograd) : draw_case(winograd);
    return moments_fault_of_a_plan(spec, winograd, GetParam());
  });
}

// Pieces end within rows and blocks, and the one long row of a 1x1 layer spans the samples.
TEST_P(OutputMoments, ComeFromImagesOfManyPieces) {
  check_property(is_native() ? 30 : 2, [] {
    const bool winograd = one_in(2);
    CaseSpec spec = spec_3x3(2, 4, draw_from({5, 40}), draw(12, 30));
    for (reference::ConvAxis& axis : spec.shape.axes) {
      if (winograd) axis.padding = axis.dilation = draw(1, 2);
      if (winograd) continue;
      axis.kernel = 1;
      axis.padding = 0;
    }
    return moments_fault_of_a_plan(spec, winograd, GetParam());
  });
}

TEST_P(OutputMoments, ComeFromALayerThatIsAskedForThem) {
  CaseSpec linear{{1, 1, 90, 600, std::vector<reference::ConvAxis>(1)}};
  for (const CaseSpec& spec : {spec_3x3(1, 3, 9, 13), linear}) {
    const Case data(spec);
    const auto layer = data.make_layer({.target = GetParam(), .tuning = {.l2_bytes = 32 << 10}});
    const auto convolve = [&](Call call) {
      EXPECT_TRUE(layer->explain(call).plan.name.ends_with("with moments"));
      layer->run(call);
      call.moments = Tensor::dense(nullptr, {1, {7}});
      EXPECT_THROW(layer->prepare(call), InvalidArgument);
    };
    EXPECT_EQ(moments_fault(data, *layer, 2, convolve), "");
  }
}

}  // namespace
}  // namespace tilefold::impl
