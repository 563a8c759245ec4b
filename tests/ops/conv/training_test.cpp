// Seeded random problems in each pass, ordinary and transposed, under every kind of plan.
#include <cmath>
#include <map>
#include <numeric>

#include "ops/conv/gradient/planner.hpp"
#include "ops/conv/plan.hpp"
#include "ops/conv/planning/explain.hpp"
#include "ops/conv/winograd/tiling.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/property.hpp"
#include "tests/support/training_case.hpp"

namespace tilefold::impl {
namespace {

using Training = BackendTest;
using TypedTraining = BackendTest;
using conv::Algorithm;

Algorithm algorithm_for(bool winograd) {
  return winograd ? Algorithm::winograd : Algorithm::direct;
}
Pass draw_pass() { return static_cast<Pass>(draw(0, 2)); }

// Some output gradients have strides that are all 0, as that of a loss that is a plain sum does.
CaseSpec draw_training_case(bool winograd, Pass pass, bool typed) {
  CaseSpec spec = typed ? draw_real_case(winograd) : draw_case(winograd);
  if (is_integer(spec.types.bias)) spec.types.bias = spec.types.weights;
  if (pass == Pass::backward_data) std::swap(spec.types.input, spec.types.output);
  if (pass != Pass::forward && one_in(8)) spec.output = Order::repeated;
  return spec;
}

// Draws one of the schemes, since there are too many to try them all.
template <class Scheme>
Scheme draw_scheme(const std::vector<Scheme>& schemes) {
  Scheme scheme = schemes[draw(0, std::ssize(schemes) - 1)];
  scheme.workers = static_cast<int>(draw(1, 3));  // Also where the planner would not bother.
  return scheme;
}

// Draws a number of slices, since these problems are too small for the planner to slice.
void draw_slices(conv::GradientOrder& order, const conv::Problem& problem) {
  if (order.schedule == conv::Schedule::staged) return;
  const Point extents = conv::with_long_rows(problem).along_axes(&Axis::output);
  const int64_t blocks = order.tile
                             ? ceil_div(conv::Tiling(problem, *order.tile).count(), order.tiles)
                             : Grid(extents, order.block).count();
  order.slices = draw(1, std::min<int64_t>(blocks, 4));
}

std::string data_passes_match(const Target& target, bool winograd, bool typed = false) {
  const Pass pass = one_in(3) ? Pass::forward : Pass::backward_data;
  const TrainingCase data(draw_training_case(winograd, pass, typed), pass, draw_small_cpu(target),
                          algorithm_for(winograd));
  const Cpu& cpu = data.layer().cpu();
  const conv::Problem problem = data.layer().problem_of(data.call(1));
  const auto schemes = conv::candidate_schemes(problem, data.layer().menu(problem), cpu, 2);
  for (int turn = 0; turn < 4; ++turn) {
    const conv::Scheme scheme = draw_scheme(schemes);
    const std::string fault =
        data.fault(data.run(*conv::make_plan(problem, scheme, cpu), scheme.workers), winograd);
    if (!fault.empty()) return conv::describe(scheme, problem, cpu).details + ": " + fault;
  }
  return "";
}

std::string weight_gradient_matches(const Target& target, bool winograd, bool typed = false) {
  CaseSpec spec = draw_training_case(winograd, Pass::backward_weights, typed);
  // A transposed convolution's bias gradient has a plan of its own.
  spec.bias = spec.bias && !spec.shape.transposed;
  const TrainingCase data(spec, Pass::backward_weights, draw_small_cpu(target),
                          algorithm_for(winograd));
  const Cpu& cpu = data.layer().cpu();
  const conv::GradientProblem problem =
      data.layer().gradient_problem_of(data.call(1), data.layer().cpu());
  const auto schemes =
      conv::candidate_gradient_schemes(problem, data.layer().menu(problem), cpu, 1);
  for (int turn = 0; turn < 4; ++turn) {
    conv::GradientScheme scheme = draw_scheme(schemes);
    draw_slices(scheme.order, problem);
    const auto plan = conv::make_plan(problem, scheme, cpu);
    const std::string fault = data.fault(data.run(*plan, scheme.workers), winograd);
    if (!fault.empty()) return conv::describe(scheme, problem, cpu).details + ": " + fault;
  }
  return "";
}

TEST_P(Training, DirectOutputsAndDataGradientsAreExact) {
  check_property(is_native() ? 250 : 20, [] { return data_passes_match(GetParam(), false); });
}

TEST_P(Training, WinogradOutputsAndDataGradientsAreClose) {
  check_property(is_native() ? 80 : 5, [] { return data_passes_match(GetParam(), true); });
}

TEST_P(Training, DirectWeightGradientsAreExact) {
  check_property(is_native() ? 160 : 15, [] { return weight_gradient_matches(GetParam(), false); });
}

TEST_P(Training, WinogradWeightGradientsAreClose) {
  check_property(is_native() ? 80 : 5, [] { return weight_gradient_matches(GetParam(), true); });
}

// With thirds, every sum rounds, so any change in its order shows.
void make_inexact(const TrainingCase& data) {
  const reference::View view = data.factors()[0];
  reference::for_each_index(view.shape, [&](const reference::Index& i) { view[i] /= 3; });
}

TEST_P(Training, OnlyItsOrderDecidesAWeightGradientsBits) {
  check_property(is_native() ? 60 : 4, [] {
    const bool winograd = one_in(2);
    CaseSpec spec = draw_case(winograd);
    spec.bias = !spec.shape.transposed;
    const TrainingCase data(spec, Pass::backward_weights, {GetParam()}, algorithm_for(winograd));
    make_inexact(data);
    const Cpu& cpu = data.layer().cpu();
    const conv::GradientProblem problem =
        data.layer().gradient_problem_of(data.call(1), data.layer().cpu());
    auto schemes = conv::candidate_gradient_schemes(problem, data.layer().menu(problem), cpu, 1);
    conv::GradientOrder order = draw_scheme(schemes).order;
    std::erase_if(schemes,
                  [&](const conv::GradientScheme& scheme) { return scheme.order != order; });
    draw_slices(order, problem);
    const auto bits = [&] {
      conv::GradientScheme scheme = draw_scheme(schemes);
      scheme.order = order;
      if (one_in(2)) scheme.order.schedule = conv::Schedule::fused;
      const auto results = data.run(*conv::make_plan(problem, scheme, cpu), scheme.workers);
      return std::pair(results, data.gave_up());
    };
    const auto first = bits();
    return bits() == first && bits() == first ? "" : "other bits: " + spec.text();
  });
}

TEST_P(Training, OnlyTheTileDecidesADataGradientsBits) {
  check_property(is_native() ? 40 : 3, [] {
    const bool winograd = one_in(2);
    const CaseSpec spec = draw_case(winograd);
    const TrainingCase data(spec, Pass::backward_data, draw_small_cpu(GetParam()),
                            algorithm_for(winograd));
    make_inexact(data);
    const Cpu& cpu = data.layer().cpu();
    const conv::Problem problem = data.layer().problem_of(data.call(1));
    conv::Menu menu = data.layer().menu(problem);
    if (winograd) menu.tiles = {menu.tiles[draw(0, std::ssize(menu.tiles) - 1)]};
    const auto schemes = conv::candidate_schemes(problem, menu, cpu, 2);
    const auto bits = [&] {
      const conv::Scheme scheme = draw_scheme(schemes);
      return data.run(*conv::make_plan(problem, scheme, cpu), scheme.workers);
    };
    const std::vector<double> first = bits();
    return bits() == first && bits() == first ? "" : "other bits: " + spec.text();
  });
}

// <conv(x, w), g> = <x, data gradient> = <w, weight gradient>, which needs no reference.
TEST_P(Training, TheGradientsAreAdjoints) {
  check_property(is_native() ? 60 : 5, [] {
    CaseSpec spec = draw_case(false);
    spec.bias = false;
    std::array<double, 3> products{};
    for (const Pass pass : {Pass::forward, Pass::backward_data, Pass::backward_weights}) {
      // Every case of one spec has the same values, and a run replaces those of its result.
      const TrainingCase data(spec, pass, {GetParam()}, Algorithm::direct);
      const reference::View third = data.results()[0];
      std::vector<double> values;
      reference::for_each_index(third.shape,
                                [&](const reference::Index& i) { values.push_back(third[i]); });
      const std::vector<double> result = data.run(static_cast<int>(draw(1, 3)));
      products.at(int(pass)) =
          std::inner_product(values.begin(), values.end(), result.begin(), 0.0);
    }
    return products[0] == products[1] && products[1] == products[2] ? ""
                                                                    : "not adjoint: " + spec.text();
  });
}

// For a weight gradient, the values are planted in the tensor that is padded: see docs/accuracy.md.
TEST_P(Training, NonFiniteValuesReachOnlyTheResultsThatReadThem) {
  check_property(is_native() ? 200 : 15, [] {
    const bool winograd = one_in(3);
    const Pass pass = draw_pass();
    const CaseSpec spec = draw_case(winograd);
    const TrainingCase data(spec, pass, {GetParam()}, algorithm_for(winograd));
    const bool second = pass == Pass::backward_weights ? spec.shape.transposed : one_in(2);
    plant_non_finite(data.factors()[second ? 1 : 0]);
    return data.fault(data.run(static_cast<int>(draw(1, 3))), winograd);
  });
}

TEST_P(Training, AWrongValueIsNoticed) {
  for (const Pass pass : {Pass::forward, Pass::backward_data, Pass::backward_weights}) {
    const TrainingCase data(spec_3x3(1, 5, 7, 4), pass, {GetParam()}, Algorithm::direct);
    std::vector<double> results = data.run(1);
    EXPECT_EQ(data.fault(results, false), "");
    results.back() += 0.01F;
    EXPECT_NE(data.fault(results, false), "");
    EXPECT_NE(data.fault(results, true), "");
  }
}

ON_ALL_BACKENDS(Training);

TEST_P(TypedTraining, OutputsAndDataGradientsRoundOnce) {
  check_property(is_native() ? 50 : 8,
                 [] { return data_passes_match(GetParam(), one_in(4), true); });
}

TEST_P(TypedTraining, WeightGradientsRoundOnce) {
  check_property(is_native() ? 30 : 4,
                 [] { return weight_gradient_matches(GetParam(), one_in(3), true); });
}

TEST_P(TypedTraining, WholeCallsLoseNoDigitAndSpreadNoNan) {
  check_property(is_native() ? 60 : 8, [] {
    const bool winograd = one_in(4);
    const Pass pass = draw_pass();
    const CaseSpec spec = draw_training_case(winograd, pass, true);
    const TrainingCase data(spec, pass, {GetParam()}, algorithm_for(winograd));
    const bool second = pass == Pass::backward_weights ? spec.shape.transposed : one_in(2);
    const reference::View factor = data.factors()[second ? 1 : 0];
    if (one_in(2)) {
      plant_non_finite(factor);
    } else if (spec.output != Order::repeated) {  // Its sums would grow too large to be exact.
      add_last_digit(factor, data.type_of(factor));
    }
    return data.fault(data.run(static_cast<int>(draw(1, 3))), winograd);
  });
}

ON_ALL_REAL_BACKENDS(TypedTraining);

}  // namespace
}  // namespace tilefold::impl
