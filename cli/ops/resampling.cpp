// The driver of resize, which benchdnn calls resampling.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "cli/ops/core/node.hpp"
#include "cli/ops/drivers.hpp"
#include "cli/text.hpp"
#include "reference/resize.hpp"

namespace tilefold::cli {
namespace {

constexpr std::array kResizeModes = {
    NamedAlgorithm{"nearest resampling_nearest", TILEFOLD_RESIZE_NEAREST},
    NamedAlgorithm{"linear resampling_linear", TILEFOLD_RESIZE_LINEAR},
    NamedAlgorithm{"nearest_ceil", TILEFOLD_RESIZE_NEAREST_CEIL},
    NamedAlgorithm{"nearest_half_down", TILEFOLD_RESIZE_NEAREST_HALF_DOWN},
    NamedAlgorithm{"nearest_half_up", TILEFOLD_RESIZE_NEAREST_HALF_UP}};

// In the order of the TILEFOLD_COORDINATES_ constants.
constexpr std::string_view kCoordinateRules =
    "pytorch pytorch_exact pytorch_corners half_pixel half_pixel_symmetric pytorch_half_pixel "
    "tf_half_pixel_for_nn align_corners asymmetric";

// oneDNN lines up the centres of the pixels, so by default each mode takes the rule that does.
int32_t read_coordinates(ProblemReader& reader) {
  const int32_t mode = reader.problem.algorithm;
  const std::string& name = reader.settings.coordinates;
  if (name.empty()) {
    return mode == TILEFOLD_RESIZE_NEAREST ? TILEFOLD_COORDINATES_PYTORCH_EXACT
                                           : TILEFOLD_COORDINATES_HALF_PIXEL;
  }
  const std::vector<std::string> names = split(kCoordinateRules, ' ');
  const auto rule = static_cast<int32_t>(std::ranges::find(names, name) - names.begin());
  if (rule == std::ssize(names)) throw UsageError("the coordinates are " + join(names, ", "));
  const bool fits =
      rule >= TILEFOLD_COORDINATES_HALF_PIXEL ||
      (mode == TILEFOLD_RESIZE_NEAREST && rule != TILEFOLD_COORDINATES_PYTORCH_CORNERS) ||
      (mode == TILEFOLD_RESIZE_LINEAR && rule != TILEFOLD_COORDINATES_PYTORCH_EXACT);
  reader.skip_if(!fits, "a mode that PyTorch does not have with those coordinates");
  return rule;
}

// Reads an output extent or a scale for each axis. As with the input, those for h or d alone stand
// for the axes after them too.
void read_targets(const Descriptor& descriptor, const Shape& input, ResizeReference& resize) {
  const bool has_scales = !descriptor.reals.empty();
  int64_t size = 0;
  double scale = 0;
  for (size_t axis = 2; axis < input.size(); ++axis) {
    const std::string letter(1, "whd"[input.size() - 1 - axis]);
    if (descriptor.integer("i" + letter, 0) > 0) {
      size = 0;
      scale = 0;
    }
    if (!has_scales) {
      size = resize.sizes.emplace_back(descriptor.positive("o" + letter, size));
      continue;
    }
    scale = resize.scales.emplace_back(descriptor.real("s" + letter, static_cast<float>(scale)));
    const double extent = scale * static_cast<double>(input[axis]);
    if (descriptor.integers.contains("o" + letter) || !(extent >= 1 && extent <= kMaxCount)) {
      throw UsageError(fmt::format(
          "with scales, s{0} must give from 1 to 2^48 outputs, and there is no o{0}", letter));
    }
  }
}

void read_resampling(ProblemReader& reader) {
  const Shape shape = tensor_shape(reader.descriptor);
  if (shape.size() == 2) throw UsageError("there is no spatial axis: give ih and oh, for example");
  if (!read_inputs(reader, {shape})) return;
  ResizeReference resize{reader.problem.algorithm, read_coordinates(reader)};
  read_targets(reader.descriptor, shape, resize);
  reader.problem.terms = 16;

  const auto add = [=](Network& network, const Node::Inputs& x, const Node::Arrays&) {
    return network.resize(x[0], {resize.scales,
                                 {resize.sizes.begin(), resize.sizes.end()},
                                 static_cast<ResizeMode>(resize.mode),
                                 static_cast<Coordinates>(resize.coordinates)});
  };
  read_node(reader,
            {add, [=](const Node::Views& x, const Node::Arrays&) { return resize.of(x[0]); }});
}

}  // namespace

const Driver kResampling = node_driver({
    .name = "resampling",
    .keys = "mb ic id ih iw od oh ow sd sh sw",
    .real_keys = "sd sh sw",
    .flags = "dir sdt ddt tag strides alg coordinates mb",
    .algorithms = kResizeModes,
    .read = read_resampling,
});

}  // namespace tilefold::cli
