// Tests that every Winograd tile and every weight gradient stays within its bound on the error.
#include <gtest/gtest.h>

#include <cmath>
#include <iostream>
#include <map>
#include <random>

#include "ops/conv/gradient/planner.hpp"
#include "ops/conv/plan.hpp"
#include "ops/conv/winograd/terms.hpp"
#include "ops/conv/winograd/tiling.hpp"
#include "tests/support/training_case.hpp"

namespace tilefold::impl {
namespace {

double relative_l2(const std::vector<double>& results, const std::vector<double>& exact) {
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    error = std::hypot(error, results[i] - exact[i]);
    norm = std::hypot(norm, exact[i]);
  }
  return error / norm;
}

std::string name_of(const conv::Tile& tile) {
  std::string name;
  for (int i = kDepth; i < kAxes; ++i) {
    if (tile.taps[i] > 1) name += concat("F(", tile.outputs[i], ",", tile.taps[i], ")");
  }
  return name.empty() ? "direct" : name;
}

// Gives a case with one tile of outputs, or a few.
CaseSpec spec_of(const std::vector<reference::ConvAxis>& kernel, int64_t inputs,
                 const conv::Tile& tile) {
  CaseSpec spec{{1, 1, inputs, 2, kernel}};
  for (size_t i = 0; i < kernel.size(); ++i) {
    reference::ConvAxis& axis = spec.shape.axes[i];
    axis.output = tile.outputs[kAxes - kernel.size() + i] * (kernel.size() == 1   ? 8
                                                             : kernel.size() == 2 ? 2
                                                                                  : 1);
    axis.input = (axis.output - 1) * axis.stride + axis.kernel;
  }
  return spec;
}

// The data is normally distributed, and each sum is as long as its tile allows, or else just long.
TEST(Accuracy, EveryTileStaysWithinTheBound) {
  const auto cube = [](size_t rank, int64_t kernel, int64_t stride) {
    return std::vector(rank, reference::ConvAxis{.kernel = kernel, .stride = stride});
  };
  std::mt19937 engine(1);
  std::normal_distribution<float> normal;
  for (const auto& kernel : {cube(2, 3, 1), cube(3, 3, 1), cube(2, 5, 1), cube(2, 7, 2),
                             cube(3, 3, 2), cube(1, 7, 1), cube(1, 11, 1), cube(1, 31, 2)}) {
    const auto problem_for = [&](const conv::Tile& tile) {
      const Case sample(spec_of(kernel, 1, tile));
      return sample.make_layer(host_cpu(), true)->problem_of(sample.call(1));
    };
    for (const conv::Tile& tile : conv::legal_tiles(problem_for({}))) {
      const conv::Problem problem = problem_for(tile);
      const int64_t most = conv::most_inputs(problem, tile);
      const int64_t inputs = std::min(most, 4096 / conv::Terms(problem, tile).count());
      const Case data(spec_of(kernel, inputs, tile));
      for (const reference::View& view : {data.input(), data.weights()}) {
        reference::for_each_index(view.shape,
                                  [&](const reference::Index& i) { view[i] = normal(engine); });
      }
      const double error =
          relative_l2(data.run(*data.make_layer(host_cpu(), true), {conv::WinogradScheme{tile}}),
                      data.exact_outputs());
      EXPECT_LT(error, 2e-5);
      std::cout << kernel.size() << "-D, " << kernel[0].kernel << " taps at stride "
                << kernel[0].stride << ", " << name_of(tile) << ": " << error << " with " << inputs
                << " of at most " << most << " inputs\n";
    }
  }
}

// Gives how many additions one product goes through on its way into the result.
int64_t additions(const conv::GradientOrder& order, const conv::Problem& problem) {
  const int64_t terms = order.tile ? conv::Tiling(problem, *order.tile).count()
                                   : volume(problem.along_axes(&Axis::output));
  const int64_t block = order.tile ? order.tiles : volume(order.block);
  return block + terms / block / order.slices + order.slices;
}

// The sums run over 32 images of 224x224, in each algorithm's least accurate order. The inputs are
// like a ReLU's outputs.
TEST(Accuracy, EveryWeightGradientStaysWithinTheBound) {
  CaseSpec spec = spec_3x3(32, 2, 3, 224);
  spec.input = spec.output = Order::channels_first;
  const TrainingCase data(spec, Pass::backward_weights, host_cpu());
  std::mt19937 engine(1);
  std::normal_distribution<float> normal;
  const auto [x, gradient] = data.factors();
  std::generate_n(x.data, reference::element_count(x.shape),
                  [&] { return std::max(normal(engine), 0.F); });
  std::generate_n(gradient.data, reference::element_count(gradient.shape),
                  [&] { return normal(engine); });
  const std::vector<double> exact = data.exact_results();

  const conv::GradientProblem problem =
      data.layer().gradient_problem_of(data.call(1), data.layer().cpu());
  std::map<conv::Tile, conv::GradientScheme> worst;
  for (const conv::GradientScheme& scheme :
       conv::candidate_gradient_schemes(problem, data.layer().menu(problem), host_cpu(), 1)) {
    const conv::Tile tile = scheme.order.tile.value_or(conv::Tile{});
    conv::GradientScheme& known = worst.try_emplace(tile, scheme).first->second;
    if (additions(scheme.order, problem) > additions(known.order, problem)) known = scheme;
  }
  EXPECT_EQ(worst.size(), 1 + conv::tiles_for(problem).size());
  for (const auto& [tile, scheme] : worst) {
    const double error =
        relative_l2(data.run(*conv::make_plan(problem, scheme, host_cpu()), 1), exact);
    EXPECT_LT(error, 2e-5);
    EXPECT_FALSE(data.gave_up());
    std::cout << name_of(tile) << ", " << additions(scheme.order, problem)
              << " additions: " << error << '\n';
  }
}

}  // namespace
}  // namespace tilefold::impl
