#include "ops/conv/winograd/blank_windows.hpp"

#include <atomic>
#include <bit>
#include <cstring>

#include "base/memory.hpp"

namespace tilefold::impl::conv {
namespace {

// Whether floating-point numbers of this size, which are `step` elements apart, are all 0 or -0.
template <class Bits>
bool all_zero(const void* first, int64_t count, int64_t step) {
  Bits all = 0;
  const auto add = [&](int64_t index) {
    Bits bits = 0;
    std::memcpy(&bits, moved(first, index * int64_t{sizeof bits}), sizeof bits);
    all |= bits;
  };
  if (step == 1) {  // Apart from the other loop, so that it is vectorised.
    for (int64_t i = 0; i < count; ++i) add(i);
  } else {
    for (int64_t i = 0; i < count; ++i) add(i * step);
  }
  return static_cast<Bits>(all << 1) == 0;
}

}  // namespace

TileMask TileMask::read_by(const Point& taps) const {
  TileMask inputs;
  for (int64_t sheet = 0; sheet + taps[kDepth] <= kSide; ++sheet) {
    uint64_t wide = 0;
    for (int64_t tap = 0; tap < taps[kWidth]; ++tap) wide |= sheets_[sheet] << tap;
    uint64_t tall = 0;
    for (int64_t tap = 0; tap < taps[kHeight]; ++tap) tall |= wide << kSide * tap;
    for (int64_t tap = 0; tap < taps[kDepth]; ++tap) inputs.sheets_[sheet + tap] |= tall;
  }
  return inputs;
}

bool TileMask::includes(const TileMask& other) {
  for (size_t i = 0; i < sheets_.size(); ++i) {
    const uint64_t own = std::atomic_ref(sheets_[i]).load(std::memory_order_relaxed);
    if ((other.sheets_[i] & ~own) != 0) return false;
  }
  return true;
}

// A bit that another worker sets meanwhile may be lost, which only costs time.
void TileMask::add(const TileMask& other) {
  for (size_t i = 0; i < sheets_.size(); ++i) {
    const std::atomic_ref own(sheets_[i]);
    own.store(own.load(std::memory_order_relaxed) | other.sheets_[i], std::memory_order_relaxed);
  }
}

BlankWindows::BlankWindows(const Problem& problem, const Terms& terms, const Target& target)
    : axes_(problem.axes),
      input_(problem.input),
      points_(terms.tile().points()),
      count_(terms.count()) {
  for (int i = 0; i < kAxes; ++i) steps_[i] = terms.tile().input_step(axes_[i], i);
  for (int64_t i = 0; i < terms.phases() * count_; ++i) {
    terms_.push_back(terms(i / count_, i % count_));
  }
  plan_bytes_made() += bytes_of(terms_);
  if (!problem.prologue.empty())
    probe_.emplace(input_, problem.prologue, problem.group_inputs, target);
}

bool BlankWindows::are_blank(const TileMask& outputs, TileMask& known, const Point& first,
                             int64_t phase, const InputData& input, Range channels) const {
  if (known.includes(outputs)) return true;
  bool blank = true;
  for (const Term& term : std::span(terms_).subspan(phase * count_, count_)) {
    if (volume(term.taps) == 0) continue;
    const TileMask read = outputs.read_by(term.taps);
    Point corner;
    Box inside;
    for (int i = 0; i < kAxes; ++i) {
      corner[i] = axes_[i].source(first[i], term.first[i]);
      inside[i] = steps_inside(corner[i], steps_[i], points_[i], axes_[i].input);
    }
    const uint64_t columns = (1ULL << inside[kWidth].end) - (1ULL << inside[kWidth].begin);
    for_each_row(inside, kEveryRow, [&](Point place) {
      uint64_t left = read.row(place[kDepth], place[kHeight]) & columns;
      for (int i = 0; i < kWidth; ++i) place[i] = corner[i] + place[i] * steps_[i];
      while (left != 0 && blank) {
        const int column = std::countr_zero(left);
        const int pixels = std::countr_one(left >> column);
        place[kWidth] = corner[kWidth] + column * steps_[kWidth];
        blank = probe_ ? becomes_zero(*probe_, input, place, pixels, channels)
                       : is_zero(input_.at(input.values, place), pixels, channels);
        left &= ~0ULL << (column + pixels);
      }
    });
    if (!blank) return false;
  }
  known.add(outputs);
  return true;
}

// Some neighbours in a row of the tile.
bool BlankWindows::is_zero(const void* first, int64_t pixels, Range channels) const {
  const auto zero = input_.type == Type::f32 ? all_zero<uint32_t> : all_zero<uint16_t>;
  const int64_t pixel_step = steps_[kWidth] * input_.pixel[kWidth];
  const auto at = [&](int64_t pixel, int64_t channel) {
    return moved(input_.at(first, {}, channel), pixel * pixel_step * size_of(input_.type));
  };
  if (input_.has_contiguous_channels() && pixel_step == channels.size()) {
    return zero(at(0, channels.begin), pixels * channels.size(), 1);
  }
  if (input_.has_contiguous_channels()) {
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      if (!zero(at(pixel, channels.begin), channels.size(), 1)) return false;
    }
    return true;
  }
  for (int64_t channel = channels.begin; channel < channels.end; ++channel) {
    if (!zero(at(0, channel), pixels, pixel_step)) return false;
  }
  return true;
}

// The same, after the prologue.
bool BlankWindows::becomes_zero(const InputProbe& probe, const InputData& input, Point pixel,
                                int64_t pixels, Range channels) const {
  InputProbe::Room room;
  for (; pixels > 0; --pixels, pixel[kWidth] += steps_[kWidth]) {
    for (Range left = channels; left.size() > 0;) {
      const std::span values = probe(input, pixel, left, room);
      if (!all_zero<uint32_t>(values.data(), std::ssize(values), 1)) return false;
      left.begin += std::ssize(values);
    }
  }
  return true;
}

}  // namespace tilefold::impl::conv
