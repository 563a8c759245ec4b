// Operators that cut, join and pad.
#include <algorithm>

#include "onnx/operators/operators.hpp"

namespace tilefold::onnx {
namespace {

void concat(Node& node) {
  Numbers shape = node.input().shape();
  const size_t axis = axis_within(node.integer("axis", 0), shape.size());
  shape[axis] = 0;
  for (const Edge* input : node.sources) {
    require(input->rank() == shape.size(), "its inputs differ in rank");
    for (size_t other = 0; other < shape.size(); ++other) {
      const Number& extent = input->shape()[other];
      if (other == axis) {
        shape[axis] = shape[axis] + extent;
      } else if (extent.is_sure()) {
        shape[other] = extent;
      }
    }
  }
  define(node, shape, [&node, axis](Builder& builder) {
    std::vector<Value> parts;
    parts.reserve(node.sources.size());
    for (const Edge* input : node.sources) {
      // ONNX Runtime does not look at the other extents of an empty part.
      if (!input->shape()[axis].is(0) || (parts.empty() && input == node.sources.back())) {
        parts.push_back(builder.value(*input));
      }
    }
    return builder.network().concat(parts, static_cast<int>(axis));
  });
}

void slice(Node& node) {
  Numbers shape = node.input().shape();
  for (const Cut& cut : cuts_of(node, listed_sizes(node.input(1)), listed_sizes(node.input(2)))) {
    shape[cut.axis] = cut.count(shape[cut.axis]);
  }
  define(node, shape, [&node](Builder& builder) {
    Value x = builder.value(node.input());
    const Numbers starts = builder.sizes(node.input(1));
    for (const Cut& cut : cuts_of(node, starts, builder.sizes(node.input(2)))) {
      const auto axis = static_cast<int>(cut.axis);
      // Going backwards from before the first element, Python takes nothing but ONNX takes that.
      const Number start = cut.step > 0 ? cut.start : max(cut.start, 0 - Number(x.extent(axis)));
      x = builder.network().slice(x, axis, start.size(), cut.stop.size(), cut.step);
    }
    return x;
  });
}

Numbers equal_parts(const Number& extent, size_t count) {
  const Number length = (extent + static_cast<int64_t>(count - 1)) / static_cast<int64_t>(count);
  return joined(Numbers(count - 1, length), {extent - length * static_cast<int64_t>(count - 1)});
}

void split(Node& node) {
  const Numbers& shape = node.input().shape();
  const size_t axis = axis_within(node.integer("axis", 0), shape.size());
  const size_t count = node.outputs.size();
  const Numbers lengths =
      node.has_input(1) ? listed_sizes(node.input(1)) : equal_parts(shape[axis], count);
  require(lengths.size() == count, "its attributes do not fit together");
  for (size_t place = 0; place < count; ++place) {
    node.output(place).worked_shape.emplace(shape)[axis] = lengths[place];
  }
  node.recipe.emit = [&node, axis, count](Builder& builder) {
    const Numbers whole = builder.shape(node.input());
    const bool is_listed = node.has_input(1);
    const Numbers parts =
        is_listed ? builder.sizes(node.input(1)) : equal_parts(whole[axis], count);
    // A slice is cut to fit, so a reshape has to find parts that do not add up.
    Numbers needed = whole;
    needed[axis] = 0;
    for (const Number& length : parts) needed[axis] = needed[axis] + max(length, 0);
    if (!is_listed && node.version < 18) needed[axis] = parts[0] * static_cast<int64_t>(count);
    Value x = builder.value(node.input());
    if (!needed[axis].is(node.input().shape()[axis]))
      x = builder.network().reshape(x, sizes_of(needed));
    Number start = 0;
    for (size_t place = 0; place < count; ++place) {
      const Number stop = start + parts[place];
      builder.set(node.output(place),
                  builder.network().slice(x, static_cast<int>(axis), start.size(), stop.size()));
      start = stop;
    }
  };
}

// A few constant indices are one slice for each run of neighbours.
void gather(Node& node) {
  const size_t axis = axis_within(node.integer("axis", 0), node.input().rank());
  const Edge& list = node.input(1);
  std::vector<std::pair<int64_t, int64_t>> runs;
  for (const int64_t index : list.integers()) {
    if (runs.empty() || runs.back().second != index) runs.emplace_back(index, index);
    runs.back().second = index == -1 ? kEnd : index + 1;
  }
  require(!runs.empty(), "it has no indices");
  const auto rule = [axis, &list](const Numbers& shape) {
    return joined(joined(part(shape, 0, axis), list.shape()), part(shape, axis + 1));
  };
  define(node, rule(node.input().shape()), [=, &node](Builder& builder) {
    Network& network = builder.network();
    std::vector<Value> parts;
    parts.reserve(runs.size());
    for (const auto& [start, stop] : runs) {
      parts.push_back(
          network.slice(builder.value(node.input()), static_cast<int>(axis), start, stop));
    }
    const Value x = parts.size() == 1 ? parts[0] : network.concat(parts, static_cast<int>(axis));
    return network.reshape(x, sizes_of(rule(builder.shape(node.input()))));
  });
}

void tile(Node& node) {
  const Integers repeats = node.input(1).integers();
  Numbers shape = node.input().shape();
  require(repeats.size() == shape.size(), "its attributes do not fit together");
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    require(1 <= repeats[axis] && repeats[axis] <= 16, "it repeats too often, or never");
    shape[axis] = shape[axis] * repeats[axis];
  }
  define(node, shape, [&node, repeats](Builder& builder) {
    Value x = builder.value(node.input());
    for (int axis = 0; axis < x.rank(); ++axis) {
      const auto count = static_cast<size_t>(repeats[static_cast<size_t>(axis)]);
      if (count > 1) x = builder.network().concat(std::vector(count, x), axis);
    }
    return x;
  });
}

// Gives the padding before and after each axis of a Pad's input.
std::pair<Numbers, Numbers> sides_of(const Node& node, const Numbers& pads) {
  const size_t rank = node.input().rank();
  const bool has_axes = node.has_input(3);
  const Integers axes = has_axes ? node.input(3).integers() : Integers(rank);
  require(pads.size() == 2 * axes.size(), "its attributes do not fit together");
  std::pair<Numbers, Numbers> sides{Numbers(rank, 0), Numbers(rank, 0)};
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t axis = has_axes ? axis_within(axes[i], rank) : i;
    sides.first[axis] = pads[i];
    sides.second[axis] = pads[axes.size() + i];
  }
  return sides;
}

Value pad_last_axes(Network& network, Value x, const Numbers& before, const Numbers& after,
                    PadMode mode) {
  size_t first = 0;
  while (first < before.size() && before[first].is(0) && after[first].is(0)) ++first;
  if (first == before.size()) return x;
  return network.pad(x, sizes_of(part(before, first)), sizes_of(part(after, first)), mode);
}

void pad(Node& node) {
  const std::string name = node.text("mode", "constant");
  PadMode mode = PadMode::zero;
  if (name != "constant") mode = name == "edge" ? PadMode::replicate : PadMode::reflect;
  const auto [firsts, lasts] = sides_of(node, listed_sizes(node.input(1)));
  Numbers shape = node.input().shape();
  bool reflects_twice = false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Number kept = shape[axis] + min(firsts[axis], 0) + min(lasts[axis], 0);
    const Number room = kept - max(firsts[axis], lasts[axis]);
    reflects_twice |= mode == PadMode::reflect && room.is_sure() && room.guess() <= 0;
    shape[axis] = shape[axis] + firsts[axis] + lasts[axis];
  }
  define(node, shape, [&node, mode](Builder& builder) {
    auto [before, after] = sides_of(node, builder.sizes(node.input(1)));
    Value x = builder.value(node.input());
    if (mode != PadMode::zero) {  // Negative padding crops first.
      Numbers crop_before;
      Numbers crop_after;
      for (size_t axis = 0; axis < before.size(); ++axis) {
        crop_before.push_back(min(before[axis], 0));
        crop_after.push_back(min(after[axis], 0));
        before[axis] = max(before[axis], 0);
        after[axis] = max(after[axis], 0);
      }
      x = pad_last_axes(builder.network(), x, crop_before, crop_after, PadMode::zero);
    }
    return pad_last_axes(builder.network(), x, before, after, mode);
  });
  require(name == "constant" || name == "edge" || name == "reflect",
          "Tilefold does not have its mode");
  require(mode != PadMode::zero || !node.has_input(2) || scalar_of(node.input(2)) == 0.F,
          "it pads with another number than 0");
  require(!reflects_twice, "it reflects more than its input holds");
}

}  // namespace

Number Cut::first(const Number& extent) const {
  const Number place = start.guess() < 0 ? max(start + extent, 0) : start;
  return start.is(0) ? start : min(step > 0 ? extent : extent - 1, place);
}

Number Cut::count(const Number& extent) const {
  const Number place = stop.guess() < 0 ? max(stop + extent, step > 0 ? 0 : -1) : stop;
  const Number distance =
      step > 0 ? min(extent, place) - first(extent) : min(first(extent), extent - 1) - place;
  const Number result = (distance + (std::abs(step) - 1)) / std::abs(step);
  return result.is(extent) ? result : max(result, 0);
}

std::vector<Cut> cuts_of(const Node& slice, const Numbers& starts, const Numbers& stops) {
  const size_t count = starts.size();
  const Integers axes = slice.has_input(3) ? slice.input(3).integers() : Integers(count);
  const Integers steps = slice.has_input(4) ? slice.input(4).integers() : Integers(count, 1);
  require(stops.size() == count && axes.size() == count && steps.size() == count,
          "its attributes do not fit together");
  std::vector<Cut> cuts;
  for (size_t i = 0; i < count; ++i) {
    const int64_t given = slice.has_input(3) ? axes[i] : static_cast<int64_t>(i);
    const size_t axis = axis_within(given, slice.input().rank());
    require(std::ranges::find(cuts, axis, &Cut::axis) == cuts.end(), "it names an axis twice");
    require(steps[i] != 0, "its attributes do not fit together");
    // ONNX Runtime takes the largest integer to mean the far end in either direction.
    require(steps[i] > 0 || (slice.input(2).is_fixed() && stops[i].guess() < INT32_MAX),
            "it goes backwards to an end that may be read in two ways");
    cuts.push_back({axis, starts[i], stops[i], steps[i]});
  }
  return cuts;
}

Translators rearranging_translators() {
  return {{"Concat", {concat, true}}, {"Gather", {gather, true}}, {"Pad", {pad, true}},
          {"Slice", {slice, true}},   {"Split", {split, true}},   {"Tile", {tile, true}}};
}

}  // namespace tilefold::onnx
