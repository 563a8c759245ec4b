#include "kernels/reduce/tap_row.hpp"

namespace tilefold::impl {

Range TapRow::outputs_inside(Range tile, int64_t tap) const {
  const Range outputs =
      steps_inside(column(tile.begin, tap) - inside.begin, stride, tile.size(), inside.size());
  return outputs.size() > 0 ? outputs : Range{};
}

bool TapRow::has_any_inside(Range tile) const {
  for (int64_t tap = 0; tap < count; ++tap) {
    if (outputs_inside(tile, tap).size() > 0) return true;
  }
  return false;
}

std::map<int64_t, std::vector<TapRow::Reader>> TapRow::readers(Range tile, Range taps) const {
  std::map<int64_t, std::vector<Reader>> by_column;
  for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
    const Range outputs = outputs_inside(tile, tap);
    for (int64_t i = outputs.begin; i < outputs.end; ++i) {
      by_column[column(i, tap)].push_back({i, tap - taps.begin});
    }
  }
  return by_column;
}

void for_each_tile(jit::Builder& k, int64_t outputs, int64_t widest, const TapRow& row,
                   const std::function<void(Range)>& body) {
  const int64_t tiles = ceil_div(outputs, widest);
  const auto are_alike = [&](Range a, Range b) {
    if (a.size() != b.size()) return false;
    const Range all{0, a.size()};  // If the two ends are inside, all between them is.
    if (row.outputs_inside(a, 0) == all && row.outputs_inside(b, row.count - 1) == all) return true;
    for (int64_t tap = 0; tap < row.count; ++tap) {
      if (row.outputs_inside(a, tap) != row.outputs_inside(b, tap)) return false;
    }
    return true;
  };
  for (int64_t first = 0, end = 0; first < tiles; first = end) {
    const Range tile = nth_share(outputs, tiles, first);
    end = first + 1;
    while (end < tiles && are_alike(tile, nth_share(outputs, tiles, end))) ++end;
    k.repeat(end - first, [&] { body(tile); });
  }
}

}  // namespace tilefold::impl
