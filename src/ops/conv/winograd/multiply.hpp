// Winograd's second stage: for each position, a GEMM of a block's tiles with the weights.
#pragma once

#include <vector>

#include "kernels/gemm.hpp"
#include "ops/conv/by_size.hpp"
#include "ops/conv/winograd/tiling.hpp"

namespace tilefold::impl::conv {

class Multiplication {
 public:
  Multiplication(const Panels& panels, const WinogradPlan& plan, const PlaneLayout& planes,
                 int64_t all_tiles, const Target& target);

  // With all the transformed weights. The products' channels start with the first of `panels`.
  void operator()(const float* inputs, const float* weights, int64_t tiles, Range panels,
                  float* products) const;

  // With the planes of only these `channels` of one panel. The sums go on from those before them.
  void add_channels(const float* inputs, const float* weights, int64_t tiles, const Panel& panel,
                    Range channels, float* products) const;

 private:
  struct Product {
    ReduceKernel kernel;
    int64_t steps;
    PrefetchPaces paces;  // For the weights or the sums, and for the inputs.
  };

  struct Place {
    int64_t width;
    int64_t offset;  // Of its transformed weights.
  };

  int64_t weight_offset(int64_t panel, int64_t position) const;

  PlaneLayout planes_;
  int64_t positions_;
  int64_t all_words_;
  int64_t depth_;  // Words at a time.
  std::vector<Place> panels_;
  BySize<BySize<BySize<Product>>> by_tiles_depth_and_width_;
};

}  // namespace tilefold::impl::conv
