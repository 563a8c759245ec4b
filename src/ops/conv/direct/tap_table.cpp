#include "ops/conv/direct/tap_table.hpp"

namespace tilefold::impl::conv {
namespace {

// The largest divisor of `inputs` up to `limit`, unless all of those are too short to be worth it.
int64_t inputs_in_entry(int64_t inputs, int64_t limit) {
  constexpr int64_t kShortest = 32;
  for (int64_t size = std::min(inputs, limit); size >= kShortest; --size) {
    if (inputs % size == 0) return size;
  }
  return inputs;
}

}  // namespace

TapTable::TapTable(const Problem& problem, const Panels& panels, const InputLayout& input,
                   int64_t panel_width, int64_t chunk_bytes) {
  const int64_t inputs = problem.group_inputs;
  const Point taps = problem.along_axes(&Axis::taps);
  const int64_t chunk_depth = chunk_bytes / (panels.widest() * kFloatBytes);
  const bool is_gemm = panels.reduction == Reduction::gemm;
  entry_inputs_ = inputs_in_entry(inputs, chunk_depth);
  if (is_gemm) {
    // A row of taps that is contiguous in the input is one long K: 3 channels become 9 or 21.
    if (input.tap_stride(kWidth) == inputs && taps[kWidth] * inputs <= chunk_depth) {
      entry_taps_ = taps[kWidth];
    }
  } else if (taps[kWidth] <= kMostUnrolledTaps) {
    entry_taps_ = taps[kWidth];
  }

  for (int64_t index = 0; index < volume(taps); index += entry_taps_) {
    const Point tap = unravel(index, taps);
    int64_t offset = 0;
    for (int axis = 0; axis < kAxes; ++axis) offset += tap[axis] * input.tap_stride(axis);
    for (int64_t i = 0; i < inputs; i += entry_inputs_) {
      taps_.push_back(
          {(offset + i) * kFloatBytes, (index * inputs + i) * panel_width * kFloatBytes});
      outer_taps_.push_back({tap[kBatch], tap[kDepth], tap[kHeight]});
    }
  }
  chunk_ = is_gemm ? even_block(size(), chunk_depth / entry_depth()) : size();
}

std::span<const Tap> TapTable::select(Range entries, const std::array<Axis, kAxes>& axes,
                                      const Point& pixel, const std::array<bool, kWidth>& checked,
                                      Tap* room) const {
  std::array<Range, kWidth> inside;
  bool all_inside = true;
  for (int i = 0; i < kWidth; ++i) {
    inside[i] = checked[i] ? axes[i].taps_inside(pixel[i]) : Range{0, axes[i].taps};
    all_inside = all_inside && inside[i].size() == axes[i].taps;
  }
  if (all_inside) return std::span(taps_).subspan(entries.begin, entries.size());
  Tap* end = room;
  for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
    const auto [n, d, h] = outer_taps_[entry];
    if (inside[kBatch].contains(n) && inside[kDepth].contains(d) && inside[kHeight].contains(h)) {
      *end++ = taps_[entry];
    }
  }
  return {room, end};
}

}  // namespace tilefold::impl::conv
