// Tests that Winograd's matrices give exactly the convolution.
#include <gtest/gtest.h>

#include "kernels/winograd/matrices.hpp"

namespace tilefold::impl {
namespace {

// Output i must take input i + k times tap k once, and no other product at all.
TEST(WinogradMatrices, GiveExactlyTheConvolution) {
  for (const auto& [outputs, taps] : {std::pair{2, 3},
                                      {4, 3},
                                      {6, 3},
                                      {3, 4},
                                      {4, 5},
                                      {1, 1},
                                      {4, 2},
                                      {7, 2},
                                      {2, 7},
                                      {5, 3},
                                      {4, 4}}) {
    const WinogradMatrices m = winograd_matrices(outputs, taps);
    const int inputs = outputs + taps - 1;
    for (int i = 0; i < outputs; ++i) {
      for (int k = 0; k < taps; ++k) {
        for (int j = 0; j < inputs; ++j) {
          Rational sum;
          for (int p = 0; p < inputs; ++p) {
            sum = sum + m.output[i][p] * m.weights[p][k] * m.input[p][j];
          }
          EXPECT_TRUE(sum == (j == i + k ? 1 : 0)) << "F(" << outputs << "," << taps << ")";
        }
      }
    }
  }
}

}  // namespace
}  // namespace tilefold::impl
