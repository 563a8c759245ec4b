// A small layer and its tensors, for tests of the public API.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <vector>

#include "tilefold/tilefold.hpp"

namespace tilefold {

// A channels-last tensor of values that make sums round.
struct Filled {
  explicit Filled(const Dims& dims) : shape(dims), values(dims.product()) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(float(i % 1009) * 0.7F);
  }
  Tensor view() { return {values.data(), shape, Layout::channels_last}; }

  Dims shape;
  std::vector<float> values;
};

struct Example {
  explicit Example(const ConvOptions& options = {.padding = 1}) : conv(weights.view(), options) {}

  std::vector<float> run(const Call& call = {}) {
    Filled result(conv.output_shape(input.shape));
    conv(input.view(), result.view(), call);
    return result.values;
  }

  Filled weights{{40, 24, 3, 3}};
  Filled input{{2, 24, 17, 19}};
  Filled output{{2, 40, 17, 19}};
  Conv conv;
};

inline void expect_error(const std::string& cause, const std::function<void()>& action) {
  try {
    action();
    ADD_FAILURE() << "no error for: " << cause;
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), TILEFOLD_INVALID_ARGUMENT);
    EXPECT_NE(std::string(error.what()).find(cause), std::string::npos) << error.what();
  }
}

// Runs its jobs backwards on the calling thread, which the contract allows.
struct Backwards : Executor {
  int workers() const override { return 5; }
  void run(int count, tilefold_job job, void* argument) noexcept override {
    for (int i = count - 1; i >= 0; --i, ++jobs) job(argument, i);
  }
  int jobs = 0;
};

}  // namespace tilefold
