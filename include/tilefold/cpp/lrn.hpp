// Local response normalisation. Include tilefold/tilefold.hpp, not this file.
#pragma once

#include "tilefold/cpp/layer.hpp"

namespace tilefold {

enum class LrnRegion {
  across_channels = TILEFOLD_LRN_ACROSS_CHANNELS,
  within_channel = TILEFOLD_LRN_WITHIN_CHANNEL
};

/// Says where a window of even length lies around its position. tilefold.h shows each case.
enum class LrnConvention {
  pytorch = TILEFOLD_LRN_PYTORCH,
  onnx = TILEFOLD_LRN_ONNX,
  onednn = TILEFOLD_LRN_ONEDNN
};

/// tilefold_lrn_options gives the formula in which these appear.
struct LrnOptions {
  float alpha = 1e-4F;
  float beta = 0.75F;
  float k = 1;
  LrnRegion region = LrnRegion::across_channels;
  LrnConvention convention = LrnConvention::pytorch;
};

namespace detail {

inline tilefold_lrn_options c_lrn_options(int64_t window, const LrnOptions& options) {
  tilefold_lrn_options result = tilefold_lrn_options_init(window);
  result.alpha = options.alpha;
  result.beta = options.beta;
  result.k = options.k;
  result.region = static_cast<int32_t>(options.region);
  result.convention = static_cast<int64_t>(options.convention);
  return result;
}

}  // namespace detail

/// Local response normalisation and its gradient. Many threads may use one at once.
class Lrn : public detail::LayerWithGradient<tilefold_lrn, tilefold_lrn_destroy, tilefold_lrn_run,
                                             tilefold_lrn_prepare, tilefold_lrn_scratch_bytes> {
 public:
  explicit Lrn(int64_t window, const LrnOptions& options = {})
      : LayerWithGradient(tilefold_lrn_create, detail::c_lrn_options(window, options)) {}

  const tilefold_lrn* c_lrn() const { return c_layer(); }
};

}  // namespace tilefold
