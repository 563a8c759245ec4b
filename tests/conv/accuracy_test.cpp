#include <gtest/gtest.h>

#include <cmath>
#include <iostream>
#include <random>

#include "tests/support/case.hpp"

namespace tilefold::impl {
namespace {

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
      const std::vector<float> outputs = data.run(*layer, plan);
      double error = 0;
      double norm = 0;
      for (size_t i = 0; i < exact.size(); ++i) {
        error = std::hypot(error, outputs[i] - exact[i]);
        norm = std::hypot(norm, exact[i]);
      }
      return error / norm;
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

}  // namespace
}  // namespace tilefold::impl
