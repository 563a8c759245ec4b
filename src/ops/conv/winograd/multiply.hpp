// Winograd's second stage: for each position, a GEMM of a block's tiles with the weights.
#pragma once

#include <span>
#include <vector>

#include "kernels/gemm.hpp"
#include "ops/conv/by_size.hpp"
#include "ops/conv/winograd/tiling.hpp"

namespace tilefold::impl::conv {

class Multiplication {
 public:
  Multiplication(const Panels& panels, const WinogradPlan& plan, const PlaneLayout& planes,
                 int64_t all_tiles, const Target& target);

  // The products' channels start with the first of `panels`.
  void operator()(const float* inputs, const float* weights, int64_t tiles, Range panels,
                  float* products) const;

 private:
  struct Product {
    Product(const Target& target, Gemm gemm, int64_t product_row, int64_t panels_at_once);

    ReduceKernel kernel;
    int64_t steps;
    int64_t weight_pace;  // Bytes a step.
    int64_t input_pace;
  };

  int64_t weight_offset(int64_t panel, int64_t position) const;

  PlaneLayout planes_;
  int64_t positions_;
  int64_t depth_;
  std::vector<Panel> panels_;
  BySize<BySize<Product>> by_tiles_and_channels_;
};

}  // namespace tilefold::impl::conv
