// Resizes the spatial axes of (N, C, spatial...) to those of the call's output.
#pragma once

#include "ops/core/operation.hpp"

namespace tilefold::impl::resize {

// These have the C ABI's numbers.
enum class Mode : int32_t { linear, nearest, nearest_ceil, nearest_half_down, nearest_half_up };
enum class Coordinates : int32_t {
  pytorch,
  pytorch_exact,
  pytorch_corners,
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  tf_half_pixel_for_nn,
  align_corners,
  asymmetric
};

struct Settings {
  Mode mode{};
  Coordinates coordinates{};
  std::array<double, 3> scales{};  // For each spatial axis. With 0, the extents give the scale.
};

// Refuses settings that are wrong for every input with this many spatial axes.
void validate(const Settings& settings, int axes);

// Gives the extent that a spatial axis gets from its scale, which is not 0. It is at most kHuge.
int64_t scaled_extent(const Settings& settings, int axis, int64_t extent);

// Whether output i is a copy of input i / 2, on each of so many axes whose extent is doubled.
bool repeats_when_doubling(const Settings& settings, int axes);

class Resize : public Operation {
 public:
  Resize(const Settings& settings, const Cpu& cpu);

 private:
  std::unique_ptr<Plan> make_plan(const Call& call, int variant, const Cpu& cpu) const override;
  void execute(const Plan& plan, const Call& call) const override;

  Settings settings_;
};

}  // namespace tilefold::impl::resize
