#include "ops/resize/resize.hpp"

#include <algorithm>
#include <cmath>

#include "ops/resize/plan.hpp"
#include "ops/resize/ruler.hpp"

namespace tilefold::impl::resize {
namespace {

void validate_tensors(const Settings& settings, const Call& call) {
  const Shape& input = call.input.shape;
  const Shape& output = call.output.shape;
  if (input.rank < 3) refuse("the input has shape ", input, ", but it must have 3 to 5 axes");
  if (output.rank != input.rank || output[0] != input[0] || output[1] != input[1]) {
    refuse("the output has shape ", output, ", but only its spatial extents may differ from the ",
           "input's shape ", input);
  }
  if (input.elements() == 0 && output.elements() > 0) {
    refuse("the input has shape ", input, ", so it has no pixels for an output of shape ", output);
  }
  const Roles roles(call);
  roles.require_writable_results();
  const bool computes = settings.mode == Mode::linear || call.input.type != call.output.type;
  roles.for_each([&](const Role& role) {
    require_unblocked(*role.tensor, role.name);
    if (computes) require_real(*role.tensor, role.name);
  });
}

}  // namespace

void validate(const Settings& settings, int axes) {
  const auto& [mode, coordinates, scales] = settings;
  if (axes < 1 || axes > std::ssize(scales)) {
    refuse("the input has ", axes + 2, " axes, but it must have 3 to 5");
  }
  if (mode < Mode::linear || mode > Mode::nearest_half_up) {
    refuse("mode is ", static_cast<int32_t>(mode), ", which is no way to resize");
  }
  if (coordinates < Coordinates::pytorch || coordinates > Coordinates::asymmetric) {
    refuse("coordinates is ", static_cast<int32_t>(coordinates), ", which is no rule for them");
  }
  if (is_pytorchs(coordinates) && mode > Mode::nearest) {
    refuse("the mode rounds as only ONNX does, but the coordinates are PyTorch's");
  }
  if (coordinates == Coordinates::pytorch_exact && mode == Mode::linear) {
    refuse("the mode is linear, but PyTorch's exact coordinates are only for the nearest mode");
  }
  if (coordinates == Coordinates::pytorch_corners && mode != Mode::linear) {
    refuse("the mode is nearest, but PyTorch aligns corners only in the linear mode");
  }
  for (int axis = 0; axis < axes; ++axis) {
    if (std::isfinite(scales[axis]) && scales[axis] >= 0) continue;
    refuse("the scale of spatial axis ", axis, " is ", scales[axis],
           ", but it must be finite and not negative");
  }
}

int64_t scaled_extent(const Settings& settings, int axis, int64_t extent) {
  const KernelFloatMode mode;
  double product = static_cast<double>(extent) * settings.scales[axis];
  // ONNX Runtime rounds it to f32, in which 30 times 0.7 is 21 and not just under that.
  if (!is_pytorchs(settings.coordinates) && product < 0x1p24) product = static_cast<float>(product);
  return static_cast<int64_t>(std::min(product, static_cast<double>(kHuge)));
}

bool repeats_when_doubling(const Settings& settings, int axes) {
  const auto& [mode, coordinates, scales] = settings;
  // A scale a little above 2 doubles a short axis too, but with other coordinates.
  const auto is_two = [](double scale) { return scale == 0 || scale == 2; };
  if (!std::all_of(scales.begin(), scales.begin() + axes, is_two)) return false;
  switch (coordinates) {
    case Coordinates::pytorch:
    case Coordinates::pytorch_exact:
    case Coordinates::tf_half_pixel_for_nn: return mode == Mode::nearest;
    case Coordinates::half_pixel:
    case Coordinates::half_pixel_symmetric:
    case Coordinates::pytorch_half_pixel:
      return mode == Mode::nearest_half_down || mode == Mode::nearest_half_up;
    case Coordinates::asymmetric: return mode == Mode::nearest || mode == Mode::nearest_half_down;
    default: return false;
  }
}

Resize::Resize(const Settings& settings, const Cpu& cpu) : Operation(cpu), settings_(settings) {
  const auto& [mode, coordinates, scales] = settings;
  share_plans(mode, coordinates, scales);
}

std::unique_ptr<Plan> Resize::make_plan(const Call& call, int /*variant*/, const Cpu& cpu) const {
  validate_tensors(settings_, call);
  validate(settings_, call.input.shape.rank - 2);
  if (call.output.shape.elements() == 0) return make_idle_plan();
  return make_resize_plan(settings_, call, cpu.target);
}

// No weight is tiny, so only tiny data meets denormals, and that needs them.
void Resize::execute(const Plan& plan, const Call& call) const {
  plan.run(call, {.denormals = Denormals::kept});
}

}  // namespace tilefold::impl::resize
