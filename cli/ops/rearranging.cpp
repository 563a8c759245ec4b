// The drivers of the operations that only move elements. benchdnn has only the first, concat.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "cli/ops/core/node.hpp"
#include "cli/ops/drivers.hpp"
#include "cli/text.hpp"
#include "reference/rearrange.hpp"

namespace tilefold::cli {
namespace {

// Completes a node from add(network, inputs) and formula(inputs).
template <class Add, class Rearrange>
void read_move(ProblemReader& reader, const Add& add, const Rearrange& formula) {
  read_node(reader,
            {.add = [=](Network& network, const Node::Inputs& x,
                        const Node::Arrays&) { return add(network, x); },
             .formula = [=](const Node::Views& x, const Node::Arrays&) { return formula(x); },
             .only_moves = true});
}

std::vector<Size> as_sizes(const Shape& numbers) { return {numbers.begin(), numbers.end()}; }

void read_concat(ProblemReader& reader) {
  std::vector<Shape> shapes = reader.descriptor.more_dims;
  shapes.insert(shapes.begin(), reader.descriptor.dims);
  reader.skip_if(shapes.size() > TILEFOLD_MAX_INPUTS, "over 256 inputs");
  if (!read_inputs(reader, shapes)) return;
  const std::optional<size_t> found = read_axis(reader);
  if (!found) return;
  const size_t axis = *found;
  for (Format part : reader.problem.more_inputs) {
    reader.skip_if(part.type != reader.problem.input.type, "a concatenation of several types");
    if (axis < part.shape.size()) part.shape[axis] = shapes[0][axis];
    if (part.shape != shapes[0]) {
      throw UsageError(fmt::format("the shapes may differ only along axis {}", axis));
    }
  }
  read_move(
      reader,
      [=](Network& network, const auto& x) { return network.concat(x, static_cast<int>(axis)); },
      [=](const auto& x) { return concat_of(x, axis); });
}

void read_slice(ProblemReader& reader) {
  if (!read_inputs(reader, {reader.descriptor.dims})) return;
  const std::optional<size_t> found = read_axis(reader);
  if (!found) return;
  const size_t axis = *found;
  const Range range = reader.settings.range;
  read_move(
      reader,
      [=](Network& network, const auto& x) {
        return network.slice(x[0], static_cast<int>(axis), range.start, range.stop, range.step);
      },
      [=](const auto& x) { return slice_of(x[0], axis, range.start, range.stop, range.step); });
}

constexpr std::array kPaddings = {NamedAlgorithm{"zero", TILEFOLD_PAD_ZERO},
                                  NamedAlgorithm{"reflect", TILEFOLD_PAD_REFLECT},
                                  NamedAlgorithm{"replicate", TILEFOLD_PAD_REPLICATE}};

void read_pad(ProblemReader& reader) {
  const Shape& shape = reader.descriptor.dims;
  const Shape before = reader.settings.padding[0];
  const Shape after = reader.settings.padding[1];
  if (before.empty()) throw UsageError("pad needs --padding, such as 1x2 or 1x2:0x3");
  reader.skip_if(before.size() > shape.size(), "an axis that the shape lacks");
  if (!read_inputs(reader, {shape})) return;
  const int32_t mode = reader.problem.algorithm;
  for (size_t i = 0; i < before.size(); ++i) {
    const int64_t extent = shape[shape.size() - before.size() + i];
    const int64_t most = std::max(before[i], after[i]);
    const int64_t kept = extent + std::min<int64_t>(before[i], 0) + std::min<int64_t>(after[i], 0);
    if (kept < 0) throw UsageError("the padding crops more than an axis has");
    reader.skip_if(most > 0 && mode == TILEFOLD_PAD_REFLECT && most >= kept,
                   "a reflection as long as its axis");
    reader.skip_if(most > 0 && mode == TILEFOLD_PAD_REPLICATE && kept == 0,
                   "a replica of an empty axis");
  }
  read_move(
      reader,
      [=](Network& network, const auto& x) {
        return network.pad(x[0], as_sizes(before), as_sizes(after), static_cast<PadMode>(mode));
      },
      [=](const auto& x) { return padding_of(x[0], mode, before, after); });
}

constexpr std::array kShuffleOrders = {NamedAlgorithm{"crd", TILEFOLD_SHUFFLE_CHANNELS_FIRST},
                                       NamedAlgorithm{"dcr", TILEFOLD_SHUFFLE_CHANNELS_LAST}};

void read_pixel_shuffle(ProblemReader& reader) {
  const Shape& shape = reader.descriptor.dims;
  if (shape.size() < 3) throw UsageError("there is no spatial axis, as in 2x16x5");
  const int64_t factor = reader.settings.factor;
  const double places = std::pow(factor, shape.size() - 2);
  reader.skip_if(places > 4096, "a pixel that becomes over 4096");
  if (!read_inputs(reader, {shape})) return;
  if (shape[1] % std::llround(places) != 0) {
    throw UsageError(fmt::format("the channels must be a multiple of {}", places));
  }
  const int32_t order = reader.problem.algorithm;
  read_move(
      reader,
      [=](Network& network, const auto& x) {
        return network.pixel_shuffle(x[0], factor, static_cast<ShuffleOrder>(order));
      },
      [=](const auto& x) { return pixel_shuffle_of(x[0], factor, order); });
}

void read_reshape(ProblemReader& reader) {
  const Shape shape = reader.descriptor.second_shape();
  reader.skip_if(shape.size() > TILEFOLD_MAX_RANK, "a tensor of over five axes");
  if (!read_inputs(reader, {reader.descriptor.dims})) return;
  read_move(
      reader,
      [=](Network& network, const auto& x) { return network.reshape(x[0], as_sizes(shape)); },
      [=](const auto& x) { return reshape_of(x[0], shape); });
  if (element_count(shape) != element_count(reader.descriptor.dims)) {
    throw UsageError("the two shapes need as many elements");
  }
}

void read_transpose(ProblemReader& reader) {
  Shape in_order(reader.descriptor.dims.size());
  std::iota(in_order.begin(), in_order.end(), 0);
  Shape axes = reader.settings.axes;
  if (axes.empty()) axes.assign(in_order.rbegin(), in_order.rend());
  reader.skip_if(axes.size() != in_order.size(), "--axes for another rank");
  if (!read_inputs(reader, {reader.descriptor.dims})) return;
  if (!std::ranges::is_permutation(axes, in_order)) {
    throw UsageError("the --axes of transpose name each axis once, as in 0x2x1");
  }
  read_move(
      reader, [=](Network& network, const auto& x) { return network.transpose(x[0], axes); },
      [=](const auto& x) { return transpose_of(x[0], axes); });
}

}  // namespace

const Driver kConcat = node_driver({
    .name = "concat",
    .most_shapes = SIZE_MAX,
    .flags = "sdt ddt stag dtag axis",
    .read = read_concat,
});

const Driver kSlice = node_driver({
    .name = "slice",
    .flags = "sdt ddt stag dtag strides axis range",
    .read = read_slice,
});

const Driver kPad = node_driver({
    .name = "pad",
    .flags = "sdt ddt stag dtag strides alg padding",
    .algorithms = kPaddings,
    .read = read_pad,
});

const Driver kPixelShuffle = node_driver({
    .name = "pixel-shuffle",
    .flags = "sdt ddt stag dtag strides alg factor",
    .algorithms = kShuffleOrders,
    .read = read_pixel_shuffle,
});

const Driver kReshape = node_driver({
    .name = "reshape",
    .most_shapes = 2,
    .flags = "sdt ddt stag dtag strides",
    .read = read_reshape,
});

const Driver kTranspose = node_driver({
    .name = "transpose",
    .flags = "sdt ddt stag dtag strides axes",
    .read = read_transpose,
});

}  // namespace tilefold::cli
