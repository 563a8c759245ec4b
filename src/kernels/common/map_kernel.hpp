// Generates the kernel that loads values from memory and takes them through an epilogue.
#pragma once

#include "base/arithmetic.hpp"
#include "jit/kernel.hpp"
#include "kernels/common/epilogue.hpp"

namespace tilefold::impl {

class MapKernel {
 public:
  // The channels of every tensor must have a stride of 1, or 0 if it is only read. Each load
  // asks for the input that lies `columns_ahead` further on, unless that is 0.
  MapKernel(const Target& target, int64_t channels, const Epilogue::Access& input,
            const Epilogue& epilogue, int64_t columns_ahead = 0);

  // `tensors` has a pointer for each of the epilogue's tensors.
  void operator()(const void* input, void* const* tensors, int64_t columns, int64_t rows) const {
    const int64_t steps = quotient(columns, step_columns_);
    kernel_({input, tensors, rows, steps, columns - steps * step_columns_});
  }

 private:
  struct Arguments {
    const void* input;
    void* const* tensors;
    int64_t rows;
    int64_t steps;
    int64_t rest;  // The single columns that follow a row's steps.
  };

  int step_columns_;  // Columns with few channels go through the epilogue together.
  jit::Kernel<Arguments> kernel_;
};

}  // namespace tilefold::impl
