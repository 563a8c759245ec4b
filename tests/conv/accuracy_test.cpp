#include <gtest/gtest.h>

#include <cmath>
#include <iostream>
#include <map>
#include <random>

#include "ops/conv/gradient/driver.hpp"
#include "ops/conv/gradient/planner.hpp"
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

// On normally distributed data, and up to the longest sums that each tile is allowed.
TEST(Accuracy, EveryTileStaysWithinTheBound) {
  std::mt19937 engine(1);
  std::normal_distribution<float> normal;
  for (const int64_t inputs : {256, 512, 2048, 8192, 24576}) {
    const Case data(spec_3x3(1, inputs, 3, inputs > 2048 ? 4 : 12));
    for (const cli::View& view : {data.input(), data.weights()}) {
      cli::for_each_index(view.shape, [&](const cli::Index& i) { view[i] = normal(engine); });
    }
    const std::vector<double> exact = data.exact_outputs();
    const auto layer = data.make_layer(host_cpu(), true);
    const auto relative_error = [&](const conv::Plan& plan) {
      return relative_l2(data.run(*layer, plan), exact);
    };
    std::cout << inputs << " channels: direct " << relative_error({conv::DirectPlan{}});
    for (const conv::Tile tile : conv::accurate_tiles(layer->problem_of(data.call(1)))) {
      const double error = relative_error({conv::WinogradPlan{tile}});
      EXPECT_LT(error, 2e-5);
      std::cout << ", " << tile.height << "x" << tile.width << " " << error;
    }
    std::cout << '\n';
  }
}

// The additions that a term goes through.
int64_t additions(const conv::GradientOrder& order, const conv::Problem& problem) {
  const int64_t terms = order.tile ? conv::Tiling(problem, *order.tile).count()
                                   : conv::volume(problem.along_axes(&conv::Axis::output));
  const int64_t block = order.tile ? order.tiles : conv::volume(order.block);
  return block + terms / block / order.slices + order.slices;
}

// Over 32 images of 224x224, in each algorithm's least accurate order. The inputs are a ReLU's.
TEST(Accuracy, EveryWeightGradientStaysWithinTheBound) {
  CaseSpec spec = spec_3x3(32, 2, 3, 224);
  spec.input = spec.output = Order::channels_first;
  const TrainingCase data(spec, Pass::backward_weights, host_cpu());
  std::mt19937 engine(1);
  std::normal_distribution<float> normal;
  const auto [x, gradient] = data.factors();
  std::generate_n(x.data, cli::element_count(x.shape),
                  [&] { return std::max(normal(engine), 0.F); });
  std::generate_n(gradient.data, cli::element_count(gradient.shape),
                  [&] { return normal(engine); });
  const std::vector<double> exact = data.exact_results();

  const conv::GradientProblem problem = data.layer().gradient_problem_of(data.call(1));
  std::map<int, conv::GradientPlan> worst;
  for (const conv::GradientPlan& plan :
       conv::candidate_gradient_plans(problem, data.layer().menu(problem), host_cpu(), 1)) {
    const conv::Tile tile = plan.order.tile.value_or(conv::Tile{});
    conv::GradientPlan& known =
        worst.try_emplace(10 * tile.height + tile.width, plan).first->second;
    if (additions(plan.order, problem) > additions(known.order, problem)) known = plan;
  }
  EXPECT_EQ(worst.size(), 6U);
  for (const auto& [tile, plan] : worst) {
    const double error =
        relative_l2(data.run(*conv::make_gradient_driver(problem, plan, host_cpu()), 1), exact);
    EXPECT_LT(error, 2e-5);
    std::cout << "tile " << tile << ", " << additions(plan.order, problem)
              << " additions: " << error << '\n';
  }
}

}  // namespace
}  // namespace tilefold::impl
