#include "ops/conv/winograd/multiply.hpp"

#include "ops/conv/winograd/weights.hpp"

namespace tilefold::impl::conv {

Multiplication::Multiplication(const Panels& panels, const WinogradPlan& plan,
                               const PlaneLayout& planes, int64_t all_tiles, const Target& target)
    : planes_(planes),
      positions_(plan.tile.positions()),
      all_words_(panels.for_winograd().group_words),
      depth_(std::min(plan.depth, all_words_)) {
  for (int64_t index = 0; index < panels.count(); ++index) {
    panels_.push_back({panels[index].width, transformed_offset(panels, plan.tile, index)});
  }
  const int64_t panels_at_once = plan.schedule == Schedule::fused ? panels.count() : 1;
  const auto product = [&](int64_t tiles, int64_t depth, int64_t width) {
    const Gemm gemm{.columns = tiles,
                    .channels = static_cast<int>(width),
                    .depth = depth,
                    .column_stride = planes.input_row,
                    .ending = plan.streams_weights() ? Ending::as_told : Ending::epilogue,
                    .weights_stay_in_l1 = depth < kShallowDepth,
                    .product = panels.for_winograd().product};
    const int64_t steps = gemm_prefetch_steps(target, gemm);
    const PrefetchPaces paces{
        prefetch_pace((plan.streams_weights() ? tiles : depth) * width * kFloatBytes, steps),
        prefetch_pace(tiles * planes.input_row * kFloatBytes, steps * panels_at_once)};
    const Epilogue store{{}, {{.column = planes.product_row(width)}}};
    return Product{generate_gemm(target, gemm, paces, store), steps, paces};
  };
  const auto by_depth = [&](int64_t tiles) {
    return BySize<BySize<Product>>(all_words_, depth_, [&](int64_t depth) {
      return BySize<Product>(panels.run_width(), panels.widest(),
                             [&](int64_t width) { return product(tiles, depth, width); });
    });
  };
  by_tiles_depth_and_width_ = {all_tiles, plan.block, by_depth};
}

// After the last panel comes the first again.
int64_t Multiplication::weight_offset(int64_t panel, int64_t position) const {
  const Place& place = panels_[panel < std::ssize(panels_) ? panel : 0];
  return place.offset + position * weight_plane(depth_, place.width);
}

// Each GEMM prefetches the weights of the next, and its share of the next position's inputs.
void Multiplication::operator()(const float* inputs, const float* weights, int64_t tiles,
                                Range panels, float* products) const {
  const BySize<Product>& by_width = by_tiles_depth_and_width_[tiles][depth_];
  const Tap only_tap;
  void* product = nullptr;
  ReduceArguments call{.taps = &only_tap, .tap_count = 1, .tensors = &product};
  for (int64_t position = 0; position < positions_; ++position) {
    const bool is_last = position + 1 == positions_;
    const int64_t after_these =
        is_last ? weight_offset(panels.end, 0) : weight_offset(panels.begin, position + 1);
    const float* const plane = inputs + position * planes_.input_plane;
    call.input = plane;
    product = products + position * planes_.product_plane;
    Prefetch next_inputs{is_last ? inputs : plane + planes_.input_plane};
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const Product& gemm = by_width[panels_[panel].width];
      const int64_t next =
          panel + 1 < panels.end ? weight_offset(panel + 1, position) : after_these;
      next_inputs.step = gemm.paces[1];
      call.weights = weights + weight_offset(panel, position);
      call.prefetch = {Prefetch{weights + next, gemm.paces[0]}, next_inputs.take(gemm.steps)};
      gemm.kernel(call);
      product = moved(product, panels_[panel].width * kFloatBytes);
    }
  }
}

// The weights were transformed a moment ago, so it is the sums that want prefetching.
void Multiplication::add_channels(const float* inputs, const float* weights, int64_t tiles,
                                  const Panel& panel, Range channels, float* products) const {
  const Product& gemm = by_tiles_depth_and_width_[tiles][channels.size()][panel.width];
  const Tap only_tap;
  ReduceArguments call{.weights = weights,
                       .taps = &only_tap,
                       .tap_count = 1,
                       .resume = channels.begin > 0 ? 1 : 0,
                       .finish = 0};
  call.partial = products;
  inputs += planes_.input_offset(channels.begin);
  for (int64_t position = 0; position < positions_; ++position) {
    call.input = inputs;
    inputs += planes_.input_plane;
    call.prefetch = {Prefetch{call.partial + planes_.product_plane, gemm.paces[0]},
                     Prefetch{inputs, gemm.paces[1]}};
    gemm.kernel(call);
    call.weights += weight_plane(depth_, panel.width);
    call.partial += planes_.product_plane;
  }
}

}  // namespace tilefold::impl::conv
