#include "ops/conv/direct/tap_table.hpp"

#include "base/memory.hpp"

namespace tilefold::impl::conv {
namespace {

// Gives the largest divisor of `inputs` up to `limit`, unless all of those are too short to be
// worth it.
int64_t inputs_in_entry(int64_t inputs, int64_t limit) {
  constexpr int64_t kShortest = 32;
  for (int64_t size = std::min(inputs, limit); size >= kShortest; --size) {
    if (inputs % size == 0) return size;
  }
  return inputs;
}

bool takes_whole_rows(const Problem& problem, const Panels& panels, const InputLayout& input,
                      int64_t chunk_depth) {
  if (problem.must_skip_padding()) return false;
  if (panels.kind->unrolls_taps) return panels.row_taps <= kMostUnrolledTaps;
  return input.skips_columns || (input.joined_taps(panels.group_words) > 1 &&
                                 panels.row_taps * panels.group_words <= chunk_depth);
}

}  // namespace

TapTable::TapTable(const Problem& problem, const Panels& panels, const InputLayout& input,
                   int64_t panel_width, int64_t words, int64_t chunk_bytes)
    : axes_(problem.axes) {
  const SumCut cut(problem, panels);
  const int64_t chunk_depth =
      panels.kind->chunks_weights ? chunk_bytes / (panels.widest() * kFloatBytes) : kHuge;
  const bool whole_rows = cut.keeps_rows && takes_whole_rows(problem, panels, input, chunk_depth);
  entry_inputs_ = whole_rows || cut.is_long ? words : inputs_in_entry(words, chunk_depth);

  const Point first_taps = problem.phases_with_taps();
  for (int i = 0; i < kAxes; ++i) {
    const Axis& axis = axes_[i];
    for (int64_t tap = 0; tap < first_taps[i]; ++tap) with_taps_[i].push_back(axis.phase_of(tap));
    std::ranges::sort(with_taps_[i]);
    phase_counts_[i] = axis.elements({0, 1}).size();
    has_empty_phases_ = has_empty_phases_ || first_taps[i] < axis.phases;
  }

  for (int64_t i = 0; i < volume(first_taps); ++i) {
    add_phase(unravel(i, first_taps), whole_rows, input, words, panels.word_row(panel_width));
    Phase& phase = phases_.back();
    if (cut.is_long) {
      const int64_t taps = cut.part_taps(axes_[kWidth].taps_in_phase(phase.first_tap), words);
      phase.chunk = std::min(phase.entries.size(), taps / phase.row_taps);
    } else {
      phase.chunk = even_block(phase.entries.size(), chunk_depth / entry_depth());
    }
    longest_chunk_ = std::max(longest_chunk_, phase.chunk);
    has_chunks_ = has_chunks_ || phase.chunk < phase.entries.size();
  }
  plan_bytes_made() += bytes_of(taps_) + bytes_of(places_) + bytes_of(phases_);
}

void TapTable::add_phase(const Point& first_tap, bool whole_rows, const InputLayout& input,
                         int64_t words, int64_t panel_width) {
  Phase& phase = phases_.emplace_back(Phase{.entries = {size(), size()},
                                            .number = std::ssize(phases_) + 1,
                                            .first_tap = first_tap[kWidth]});
  Point counts;
  for (int i = 0; i < kAxes; ++i) {
    phase.index[i] = axes_[i].phase_of(first_tap[i]);
    counts[i] = axes_[i].taps_in_phase(first_tap[i]);
  }
  if (whole_rows) phase.row_taps = counts[kWidth];
  for (int64_t n = 0; n < volume(counts); n += phase.row_taps) {
    Point tap = unravel(n, counts);
    int64_t offset = 0;
    int64_t index = 0;
    for (int i = 0; i < kAxes; ++i) {
      tap[i] = first_tap[i] + tap[i] * axes_[i].taps_apart();
      offset += input.tap_offset(i, tap[i]);
      index = index * axes_[i].taps + tap[i];
    }
    for (int64_t i = 0; i < words; i += entry_inputs_) {
      taps_.push_back({(offset + i) * size_of(input.strides.type),
                       (index * input.group_words + i) * panel_width * kFloatBytes});
      places_.push_back(tap);
    }
  }
  phase.entries.end = size();
}

bool TapTable::has_taps(const Point& index) const {
  for (int i = 0; i < kAxes; ++i) {
    if (!std::ranges::binary_search(with_taps_[i], index[i])) return false;
  }
  return true;
}

std::span<const Tap> TapTable::select(Range entries, const Point& position,
                                      const std::array<bool, kAxes>& checked, Tap* room) const {
  Box inside;
  bool all_inside = true;
  for (int i = 0; i < kAxes; ++i) {
    inside[i] = checked[i] ? axes_[i].taps_inside(position[i]) : Range{0, axes_[i].taps};
    if (inside[i].size() == 0) return {};
    all_inside = all_inside && inside[i].size() == axes_[i].taps;
  }
  if (all_inside) return std::span(taps_).subspan(entries.begin, entries.size());
  // Places are in row-major order, so those inside lie between the two corners.
  Point last;
  for (int i = 0; i < kAxes; ++i) last[i] = inside[i].end - 1;
  const auto first = places_.begin() + entries.begin;
  const auto stop = places_.begin() + entries.end;
  Tap* end = room;
  for (auto place = std::lower_bound(first, stop, corner_of(inside));
       place != stop && *place <= last; ++place) {
    const auto has = [&](int axis) { return inside[axis].contains((*place)[axis]); };
    if (has(kDepth) && has(kHeight) && has(kWidth)) *end++ = taps_[place - places_.begin()];
  }
  return {room, end};
}

}  // namespace tilefold::impl::conv
