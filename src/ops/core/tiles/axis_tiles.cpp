#include "ops/core/tiles/axis_tiles.hpp"

#include <algorithm>
#include <iterator>

namespace tilefold::impl {

std::vector<TileForm::Term> TileForm::terms_at(int64_t tap) const {
  return {std::ranges::lower_bound(terms, tap, {}, &Term::tap),
          std::ranges::upper_bound(terms, tap, {}, &Term::tap)};
}

std::vector<TileForm::Term> TileForm::readers_of(int64_t input) const {
  std::vector<Term> readers;
  std::ranges::copy_if(terms, std::back_inserter(readers),
                       [&](const Term& term) { return term.input == input; });
  return readers;
}

AxisTiles::AxisTiles(const Axis& axis, int64_t size) : axis_(axis), size_(size) {
  constexpr int kMostTries = 64;
  for (int64_t tile = 0, tries = 0; tile < count() && tries < kMostTries; ++tries) {
    int64_t end = tile + 1;
    for (int64_t leap = kHuge; leap > 0 && is_inner(tile); leap /= 2) {
      if (leap <= count() - end && is_inner(end + leap - 1)) end += leap;
    }
    TileForm form = form_of(tile);
    // The last tile stays apart, since in pooling its windows may also pass the padding.
    if (tile > 0 && tile + 1 < count() && runs_.back().form == form) {
      runs_.back().tiles.end = end;
    } else {
      runs_.push_back({{tile, end}, std::move(form)});
    }
    tile = end;
  }
}

// Whether a tile is whole and meets no padding.
bool AxisTiles::is_inner(int64_t tile) const {
  const int64_t last = (tile + 1) * size_ - 1;
  return first_input(tile) >= 0 && last < axis_.positions(axis_.phases - 1) &&
         axis_.source(last, axis_.taps - 1) < axis_.input;
}

TileForm AxisTiles::form_of(int64_t tile) const {
  TileForm form{outputs_of({tile, tile + 1}).size()};
  for (int64_t tap = 0; tap < axis_.taps; ++tap) {
    for (int64_t output = axis_.phase_of(tap); output < form.outputs; output += axis_.phases) {
      const int64_t input = axis_.source(tile * size_ + output / axis_.phases, tap);
      if (input < 0 || input >= axis_.input) continue;
      form.terms.push_back({tap, output, input - first_input(tile)});
    }
  }
  if (form.terms.empty()) return form;
  const auto [first, last] = std::ranges::minmax(form.terms, {}, &TileForm::Term::input);
  form.inputs = {first.input, last.input + 1};
  return form;
}

Range AxisTiles::inputs_of(Range tiles) const {
  const int64_t last = std::min(tiles.end * size_, axis_.output) - 1;
  const auto clamped = [&](int64_t input) { return std::clamp<int64_t>(input, 0, axis_.input); };
  return {clamped(first_input(tiles.begin)), clamped(axis_.source(last, axis_.taps - 1) + 1)};
}

AxisTiles::Counts AxisTiles::counts_of(Range tiles) const {
  Counts counts{};
  std::ranges::transform(runs_, counts.begin(), [&](const Run& run) {
    return std::max<int64_t>(
        std::min(tiles.end, run.tiles.end) - std::max(tiles.begin, run.tiles.begin), 0);
  });
  return counts;
}

}  // namespace tilefold::impl
