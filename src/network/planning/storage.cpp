#include "network/planning/storage.hpp"

#include <algorithm>
#include <utility>

namespace tilefold::impl::network {
namespace {

bool writes_anywhere(const Group& group, const std::vector<Node>& nodes) {
  const auto shuffles = [&](const Link& link) { return nodes[link.node].is<node::Shuffle>(); };
  return !group.doubles && std::ranges::none_of(group.links, shuffles) &&
         !nodes[group.main()]
              .is<node::Input, node::Literal, node::Slice, node::Reshape, node::Transpose>();
}

}  // namespace

// It goes backward, so that the largest of a dense block's concatenations houses all the others.
Storage::Storage(const Program& program, const Shapes& shapes, const Schedule& schedule,
                 std::span<const Tensor> outputs)
    : nodes_(program.nodes),
      shapes_(shapes),
      readers_(schedule.readers),
      is_movable_(nodes_.size()),
      homes_(nodes_.size()),
      roots_(nodes_.size()) {
  for (const Group& group : schedule.groups) {
    is_movable_[group.last()] = writes_anywhere(group, nodes_);
    if (nodes_[group.last()].is<node::Concat>()) concats_.push_back(group.last());
  }
  for (int index = 0; index < std::ssize(outputs); ++index) {
    const Id value = program.outputs[index];
    if (!is_movable_[value] || readers_[value] > 1 || outputs[index].block > 1) continue;
    roots_[value] = callers(Memory::output, index, outputs[index]);
    is_movable_[value] = false;
  }
  for (auto group = schedule.groups.rbegin(); group != schedule.groups.rend(); ++group) {
    const Id id = group->last();
    if (const auto* concat = nodes_[id].as<node::Concat>()) {
      const std::vector parts = parts_of(id, concat->axis);
      if (is_there_already(id, concat->axis, parts)) continue;
      const Id first = first_to_house(id, parts);
      for (const Part& part : parts) {
        if (part.value < first) continue;
        Corner corner{};
        corner[concat->axis] = part.start;
        house(part.value, id, corner);
      }
    } else if (const auto* pad = nodes_[id].as<node::Pad>()) {
      const auto crops = [&](const Size& size) { return shapes[size] < 0; };
      if (std::ranges::any_of(pad->before, crops) || std::ranges::any_of(pad->after, crops))
        continue;
      Corner corner;
      std::ranges::transform(pad->before, corner.begin(),
                             [&](const Size& size) { return shapes[size]; });
      house(nodes_[id].inputs[0], id, corner);
    }
  }
}

// Slices that put a split value together again count as that value.
std::vector<Storage::Part> Storage::parts_of(Id concat, int axis) const {
  std::vector<Part> parts;
  int64_t start = 0;
  Id whole = kNoNode;  // The last few parts are its first `covered` elements.
  int64_t covered = 0;
  size_t slices = 0;
  for (const Id input : nodes_[concat].inputs) {
    parts.push_back({input, start});
    start += shapes_[input][axis];
    const auto* slice = nodes_[input].as<node::Slice>();
    const Id source = slice != nullptr && slice->axis == axis && slice->step == 1
                          ? nodes_[input].inputs[0]
                          : kNoNode;
    if (source != std::exchange(whole, source)) covered = slices = 0;
    if (source == kNoNode) continue;
    const Run run = shapes_.run_of(*slice, shapes_[source]);
    if (run.start != covered) {
      whole = kNoNode;
      continue;
    }
    covered += run.count;
    ++slices;
    if (covered < shapes_[source][axis]) continue;
    parts.resize(parts.size() - slices + 1);
    parts.back().value = std::exchange(whole, kNoNode);
  }
  return parts;
}

// If a later concatenation has the parts side by side, this one is a view of that.
bool Storage::is_there_already(Id concat, int axis, std::span<const Part> parts) {
  const Home first = homes_[parts[0].value];
  const auto is_in_place = [&](const Part& part) {
    Corner corner = first.corner;
    corner[axis] += part.start;
    return homes_[part.value].root == first.root && homes_[part.value].corner == corner;
  };
  if (!is_movable_[concat] || first.root == kNoNode || !std::ranges::all_of(parts, is_in_place))
    return false;
  homes_[concat] = first;
  return true;
}

// A concatenation takes all its room when its first part is written. If a few small parts would
// then wait while many other concatenations come and go, they are copied instead, or all of those
// could hold their room at once. This gives the first node that is late enough.
Id Storage::first_to_house(Id concat, std::span<const Part> parts) const {
  constexpr int64_t kMostPassing = 3;
  std::vector<Id> values;
  for (const Part& part : parts) {
    if (is_movable_[part.value]) values.push_back(part.value);
  }
  std::ranges::sort(values);
  values.push_back(concat);
  Id first = 0;
  int64_t filled = 0;
  for (size_t i = 0; i + 1 < values.size(); ++i) {
    filled += shapes_[values[i]].elements();
    if (4 * filled >= shapes_[concat].elements()) break;
    const int64_t passing = std::ranges::lower_bound(concats_, values[i + 1]) -
                            std::ranges::upper_bound(concats_, values[i]);
    if (passing > kMostPassing) first = values[i + 1];
  }
  return first;
}

// The caller's layout may be slow to read, so only a value with no other reader lies in an output.
void Storage::house(Id value, Id container, const Corner& corner) {
  Home home = home_of(container);
  if (!is_movable_[value] || (roots_[home.root] && readers_[value] > 1)) return;
  std::ranges::transform(home.corner, corner, home.corner.begin(), std::plus());
  homes_[value] = home;
  is_movable_[value] = false;
}

View Storage::place(Id value, const Order& order) {
  const Home home = home_of(value);
  std::optional<View>& root = roots_[home.root];
  if (!root) {
    // The readers of a narrow part would find all its pixels in a few sets of the cache.
    const Shape& whole = shapes_[home.root];
    Shape padded = whole;
    const int innermost = order[std::max(whole.rank, 1) - 1];
    if (whole[innermost] != shapes_[value][innermost])
      padded.extents[innermost] = unaliased_stride(whole[innermost]);
    root = temporary(padded, nodes_[home.root].type, order);
    root->tensor.shape = whole;
  }
  View view = *root;
  for (int axis = 0; axis < view.shape().rank; ++axis) {
    view = view.sliced(axis, {home.corner[axis], shapes_[value][axis]});
  }
  return view;
}

View Storage::temporary(const Shape& shape, Type type, const Order& order) {
  buffer_bytes_.push_back(capped_product(shape.elements(), size_of(type)));
  return {Memory::arena, static_cast<int>(buffer_bytes_.size()) - 1, 0, dense(shape, type, order)};
}

}  // namespace tilefold::impl::network
