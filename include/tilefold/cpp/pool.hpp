// Pooling. Include tilefold/tilefold.hpp, not this file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tilefold/cpp/axes.hpp"
#include "tilefold/cpp/layer.hpp"
#include "tilefold/cpp/post_ops.hpp"

namespace tilefold {

enum class PoolKind {
  max = TILEFOLD_POOL_MAX,
  average = TILEFOLD_POOL_AVERAGE,
  average_with_padding = TILEFOLD_POOL_AVERAGE_WITH_PADDING
};

/// A window as long as the input's axis, for global pooling.
inline constexpr int64_t kWholeAxis = TILEFOLD_WHOLE_AXIS;

/// tilefold_pool_options describes each of these.
struct PoolOptions {
  std::optional<PerAxis> stride{};  // The window, by default.
  Padding padding = 0;
  PerAxis dilation = 1;
  bool ceil_mode = false;
  std::vector<PostOp> post_ops{};
};

namespace detail {

// Holds the C form of PoolOptions, and all that it points to. It therefore cannot be moved.
class CPoolOptions {
 public:
  CPoolOptions(PoolKind kind, const PerAxis& window, const PoolOptions& options)
      : options_(tilefold_pool_options_init(static_cast<int32_t>(kind), 1)),
        post_ops_(options.post_ops) {
    if (options.padding.mode_ != TILEFOLD_PADDING_EXPLICIT) {
      throw Error(TILEFOLD_INVALID_ARGUMENT, "pool: padding is \"same\", but it must be explicit");
    }
    spread("window", window, options_.window);
    spread("stride", options.stride.value_or(window), options_.stride);
    spread("dilation", options.dilation, options_.dilation);
    spread("padding", options.padding.before_, options_.padding_before);
    spread("padding", options.padding.after_, options_.padding_after);
    options_.ceil_mode = options.ceil_mode ? 1 : 0;
    options_.post_ops = post_ops_.data();
    options_.post_op_count = post_ops_.size();
  }

  const tilefold_pool_options* get() const { return &options_; }

 private:
  // Writes an option's value for each spatial axis. The first with several entries fixes the rank.
  void spread(const char* name, const PerAxis& option, int64_t* axes) {
    const auto count = static_cast<int64_t>(option.values_.size());
    if (count > 1 && options_.spatial_rank == 0) options_.spatial_rank = count;
    if (count == 0 || (count > 1 && count != options_.spatial_rank)) {
      throw Error(TILEFOLD_INVALID_ARGUMENT,
                  std::string("pool: ") + name + " has " + std::to_string(count) +
                      " entries, but it needs one, or one for each spatial axis like the others");
    }
    for (size_t axis = 0; axis < TILEFOLD_MAX_SPATIAL_RANK; ++axis) {
      axes[axis] = option.values_[axis % option.values_.size()];
    }
  }

  tilefold_pool_options options_;
  CPostOps post_ops_;
};

}  // namespace detail

/// Pooling and its gradient. Many threads may use one at once.
class Pool
    : public detail::LayerWithGradient<tilefold_pool, tilefold_pool_destroy, tilefold_pool_run,
                                       tilefold_pool_prepare, tilefold_pool_scratch_bytes> {
 public:
  Pool(PoolKind kind, const PerAxis& window, const PoolOptions& options = {})
      : LayerWithGradient(tilefold_pool_create,
                          *detail::CPoolOptions(kind, window, options).get()) {}

  Dims output_shape(const Dims& input_shape) const {
    return detail::output_shape(tilefold_pool_output_shape, c_pool(), input_shape);
  }

  const tilefold_pool* c_pool() const { return c_layer(); }
};

}  // namespace tilefold
