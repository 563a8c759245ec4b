// Sums each 3x3 neighbourhood of an image.
#include <iostream>
#include <tilefold/tilefold.hpp>
#include <vector>

int main() {
  const std::vector<float> image{1, 2, 3, 4, 5, 6, 7, 8, 9};
  const std::vector<float> weights(9, 1.0F);
  std::vector<float> result(9);

  const tilefold::Conv conv({weights.data(), {1, 1, 3, 3}}, {.padding = 1});
  conv({image.data(), {1, 1, 3, 3}}, {result.data(), {1, 1, 3, 3}});

  std::cout << "corner " << result[0] << ", centre " << result[4] << '\n';
}
