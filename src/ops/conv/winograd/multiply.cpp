#include "ops/conv/winograd/multiply.hpp"

namespace tilefold::impl::conv {

Multiplication::Product::Product(const Target& target, Gemm gemm, int64_t product_row,
                                 int64_t panels_at_once)
    : steps(gemm_prefetch_steps(target, gemm)),
      weight_pace(prefetch_pace(gemm.depth * gemm.channels * kFloatBytes, steps)),
      input_pace(
          prefetch_pace(gemm.columns * gemm.column_stride * kFloatBytes, steps * panels_at_once)) {
  gemm.fastest_prefetch = {weight_pace, input_pace};
  kernel = generate_gemm(target, gemm, {{}, {{.column = product_row}}});
}

Multiplication::Multiplication(const Panels& panels, const WinogradPlan& plan,
                               const PlaneLayout& planes, int64_t all_tiles, const Target& target)
    : planes_(planes), positions_(plan.tile.positions()), depth_(panels.group_inputs) {
  for (int64_t index = 0; index < panels.count(); ++index) panels_.push_back(panels[index]);
  const int64_t panels_at_once = plan.schedule == Schedule::fused ? panels.count() : 1;
  const auto by_channels = [&](int64_t tiles) {
    return BySize<Product>(panels.run, panels.size, [&](int64_t channels) {
      const Gemm gemm{.columns = tiles,
                      .channels = static_cast<int>(round_up(channels, panels.lanes)),
                      .depth = depth_,
                      .column_stride = planes.input_row};
      return Product(target, gemm, planes.product_row, panels_at_once);
    });
  };
  by_tiles_and_channels_ = {all_tiles, plan.block, by_channels};
}

// After the last panel comes the first again.
int64_t Multiplication::weight_offset(int64_t panel, int64_t position) const {
  const Panel& place = panels_[panel < std::ssize(panels_) ? panel : 0];
  return (place.column * positions_ + position * place.width) * depth_;
}

// Each GEMM prefetches the weights of the next, and its share of the next position's inputs.
void Multiplication::operator()(const float* inputs, const float* weights, int64_t tiles,
                                Range panels, float* products) const {
  const BySize<Product>& by_channels = by_tiles_and_channels_[tiles];
  const Tap only_tap;
  float* product = nullptr;
  ReduceArguments call{.taps = &only_tap, .tap_count = 1, .tensors = &product};
  for (int64_t position = 0; position < positions_; ++position) {
    const bool is_last = position + 1 == positions_;
    const int64_t after_these =
        is_last ? weight_offset(panels.end, 0) : weight_offset(panels.begin, position + 1);
    call.input = inputs + position * planes_.input_plane;
    product = products + position * planes_.product_plane;
    Prefetch next_inputs{is_last ? inputs : call.input + planes_.input_plane};
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const Product& gemm = by_channels[panels_[panel].outputs.size()];
      const int64_t next =
          panel + 1 < panels.end ? weight_offset(panel + 1, position) : after_these;
      next_inputs.step = gemm.input_pace;
      call.weights = weights + weight_offset(panel, position);
      call.prefetch = {Prefetch{weights + next, gemm.weight_pace}, next_inputs.take(gemm.steps)};
      gemm.kernel(call);
      product += panels_[panel].width;
    }
  }
}

}  // namespace tilefold::impl::conv
