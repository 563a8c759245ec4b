// Resize, and its forerunner Upsample.
#include <algorithm>
#include <cmath>

#include "onnx/operators/operators.hpp"

namespace tilefold::onnx {
namespace {

template <class Choice>
Choice chosen(const std::map<std::string, Choice>& choices, const std::string& name) {
  require(choices.contains(name), "Tilefold does not have its mode");
  return choices.at(name);
}

// Before opset 11 it has only one way to place and to round.
ResizeOptions modes_of(const Node& node) {
  const bool is_old = node.version < 11;
  const ResizeMode nearest =
      chosen<ResizeMode>({{"floor", ResizeMode::nearest},
                          {"ceil", ResizeMode::nearest_ceil},
                          {"round_prefer_floor", ResizeMode::nearest_half_down},
                          {"round_prefer_ceil", ResizeMode::nearest_half_up}},
                         node.text("nearest_mode", is_old ? "floor" : "round_prefer_floor"));
  require(node.integer("antialias", 0) == 0 && node.integer("exclude_outside", 0) == 0,
          "Tilefold does not have its mode");
  return {.mode = chosen<ResizeMode>({{"nearest", nearest}, {"linear", ResizeMode::linear}},
                                     node.text("mode", "nearest")),
          .coordinates = chosen<Coordinates>(
              {{"align_corners", Coordinates::align_corners},
               {"asymmetric", Coordinates::asymmetric},
               {"half_pixel", Coordinates::half_pixel},
               {"half_pixel_symmetric", Coordinates::half_pixel_symmetric},
               {"pytorch_half_pixel", Coordinates::pytorch_half_pixel},
               {"tf_half_pixel_for_nn", Coordinates::tf_half_pixel_for_nn}},
              node.text("coordinate_transformation_mode", is_old ? "asymmetric" : "half_pixel"))};
}

// Puts the entries for the node's axes in their places among `all`.
template <class List, class Entries>
List spread_over_axes(const Node& node, List all, const Entries& entries) {
  const Integers axes = node.integers("axes");
  require(entries.size() == (axes.empty() ? all.size() : axes.size()),
          "its attributes do not fit together");
  for (size_t i = 0; i < entries.size(); ++i) {
    all[axes.empty() ? i : axis_within(axes[i], all.size())] = entries[i];
  }
  return all;
}

void resize(Node& node) {
  const Numbers& input = node.input().shape();
  const size_t rank = input.size();
  require(rank > 2, "it needs one to three spatial axes");
  const bool has_sizes = node.has_input(3) && !product(node.input(3).shape()).is(0);
  std::vector<double> scales(rank, 1);
  Numbers shape = input;
  if (has_sizes) {
    require(node.text("keep_aspect_ratio_policy", "stretch") == "stretch",
            "Tilefold does not have its mode");
    shape = spread_over_axes(node, input, listed_sizes(node.input(3)));
  } else {
    const Edge& given = node.input(node.version < 11 ? 1 : 2);
    require(given.is_fixed(), "a setting is not a constant");
    scales = spread_over_axes(node, scales, constant_of(given).floats());
    for (size_t axis = 0; axis < rank; ++axis) {
      const auto scale = static_cast<float>(scales[axis]);
      require(scale >= (node.version < 11 ? 1 : 1e-9F) && scale < 1e4F, "a scale is out of range");
      const auto extent = static_cast<int64_t>(scale * static_cast<float>(input[axis].guess()));
      if (scale != 1) shape[axis] = input[axis].is_sure() ? extent : Number::unknown(extent);
    }
  }

  const auto stays = [&](size_t axis) { return scales[axis] == 1 && shape[axis].is(input[axis]); };
  const size_t channels = stays(1) ? 1 : rank - 1;
  require(stays(0) && stays(channels), "it may resize the batch or the channels");
  Integers to_first{0, static_cast<int64_t>(channels)};
  for (size_t axis = 1; axis < rank; ++axis) {
    if (axis != channels) to_first.push_back(static_cast<int64_t>(axis));
  }

  define(node, shape, [=, &node, modes = modes_of(node)](Builder& builder) {
    Network& network = builder.network();
    ResizeOptions options = modes;
    const Numbers sizes = has_sizes ? spread_over_axes(node, builder.shape(node.input()),
                                                       builder.sizes(node.input(3)))
                                    : Numbers();
    for (size_t axis = 1; axis < rank; ++axis) {
      if (axis == channels) continue;
      if (has_sizes) {
        options.sizes.push_back(sizes[axis].size());
      } else {
        options.scales.push_back(scales[axis]);
      }
    }
    const Value x = builder.value(node.input());
    if (channels == 1) return network.resize(x, options);
    Integers back(rank);
    for (size_t axis = 0; axis < rank; ++axis) {
      back[static_cast<size_t>(to_first[axis])] = static_cast<int64_t>(axis);
    }
    return network.transpose(network.resize(network.transpose(x, to_first), options), back);
  });
}

}  // namespace

Translators resize_translators() { return {{"Resize", {resize}}, {"Upsample", {resize}}}; }

}  // namespace tilefold::onnx
