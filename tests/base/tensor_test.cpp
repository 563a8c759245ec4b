// Tests the check of whether two tensors share memory.
#include "base/tensor.hpp"

#include <gtest/gtest.h>

#include <set>

#include "base/error.hpp"
#include "tests/support/property.hpp"

namespace tilefold::impl {
namespace {

std::array<float, 1000> memory;

Tensor draw_view() {
  return {
      &memory[500] + draw(-20, 20), {2, {draw(1, 4), draw(1, 4)}}, {draw(-12, 12), draw(-3, 3)}};
}

std::set<const float*> addresses(const Tensor& tensor) {
  std::set<const float*> all;
  for (int64_t i = 0; i < tensor.shape[0]; ++i) {
    for (int64_t j = 0; j < tensor.shape[1]; ++j) {
      all.insert(static_cast<const float*>(tensor.data) + i * tensor.strides[0] +
                 j * tensor.strides[1]);
    }
  }
  return all;
}

TEST(Overlap, IsNeverMissed) {
  check_property(3000, []() -> std::string {
    const Tensor a = draw_view();
    const Tensor b = draw_view();
    std::set<const float*> both = addresses(a);
    const size_t own = both.size();
    if (int64_t(own) < a.shape.elements() && !overlaps_itself(a)) return "with itself";
    both.merge(addresses(b));
    return both.size() < own + addresses(b).size() && !overlap(a, b) ? "with another" : "";
  });
}

TEST(Overlap, IsNotSeenInSlicesOfOneTensor) {
  for (const int innermost : {-1, 1}) {
    Tensor first = Tensor::dense(memory.data(), {4, {2, 10, 3, 3}}, innermost);
    Tensor second = first;
    first.shape.extents[1] = 6;
    second.shape.extents[1] = 4;
    second.data = &memory[6 * second.strides[1]];
    EXPECT_FALSE(overlaps_itself(second));
    EXPECT_FALSE(overlap(first, second));
    second.data = &memory[5 * second.strides[1]];
    EXPECT_TRUE(overlap(first, second));
  }
}

}  // namespace
}  // namespace tilefold::impl
