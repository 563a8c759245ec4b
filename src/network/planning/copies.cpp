#include "network/planning/copies.hpp"

#include "ops/reorder/reorder.hpp"

namespace tilefold::impl::network {

View zeros_like(const View& view) {
  static constexpr uint32_t kZero = 0;
  return {.tensor = {const_cast<uint32_t*>(&kZero), view.shape(), {}, view.tensor.type}};
}

Copies::Copies(std::vector<Action>& actions, const Cpu& cpu)
    : actions_(actions), reorderer_(std::make_shared<reorder::Reorderer>(cpu)) {}

void Copies::copy(const View& from, const View& to) const {
  if (to.shape().elements() == 0 || (from.shares_memory_with(to) && from.is_laid_out_as(to)))
    return;
  actions_.push_back({reorderer_, from, to});
}

void Copies::convert(const node::Convert& convert, const View& from, const View& to) const {
  actions_.push_back({.operation = reorderer_,
                      .input = from,
                      .output = to,
                      .quantization = {convert.of_input.view(), {}, convert.of_output.view()},
                      .axis = convert.axis});
}

// The borders grow an axis at a time, each from all that is filled so far.
void Copies::pad(const node::Pad& pad, const Shapes& shapes, View from, const View& to) const {
  const int rank = to.shape().rank;
  std::array<Run, kMaxRank> filled;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t before = shapes[pad.before[axis]];
    const int64_t first = std::max<int64_t>(-before, 0);
    const int64_t end = from.shape()[axis] + std::min<int64_t>(shapes[pad.after[axis]], 0);
    from = from.sliced(axis, {first, end - first});
    filled[axis] = {std::max<int64_t>(before, 0), end - first};
  }
  const auto box = [&](int axis, const Run& run) {
    View view = to;
    for (int each = 0; each < rank; ++each)
      view = view.sliced(each, each == axis ? run : filled[each]);
    return view;
  };
  copy(from, box(-1, {}));
  const int64_t mirrors = pad.mode == node::Pad::Mode::reflect ? 1 : 0;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const auto fill = [&](const Run& border, int64_t first_source) {
      const View view = box(axis, border);
      copy(pad.mode == node::Pad::Mode::zero ? zeros_like(view)
                                             : box(axis, {first_source, border.count, -mirrors}),
           view);
    };
    const int64_t begin = filled[axis].start;
    const int64_t end = begin + filled[axis].count;
    fill({0, begin}, begin + mirrors * begin);
    fill({end, to.shape()[axis] - end}, end - 1 - mirrors);
    filled[axis] = {0, to.shape()[axis]};
  }
}

void Copies::shuffle(const node::Shuffle& shuffle, const View& from, const View& to) const {
  const int64_t channels = to.shape()[1];
  for (int64_t phase = 0; phase < shuffle.phases; ++phase) {
    View pixels = to;
    int64_t rest = phase;
    for (int axis = to.shape().rank - 1; axis >= 2; --axis, rest /= shuffle.factor) {
      pixels = pixels.sliced(axis, {rest % shuffle.factor, from.shape()[axis], shuffle.factor});
    }
    const Run sources = shuffle.has_phases_first ? Run{phase * channels, channels}
                                                 : Run{phase, channels, shuffle.phases};
    copy(from.sliced(1, sources), pixels);
  }
}

}  // namespace tilefold::impl::network
