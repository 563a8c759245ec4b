#include "ops/conv/winograd/terms.hpp"

namespace tilefold::impl::conv {

Terms::Terms(const Problem& problem, const Tile& tile)
    : axes_(problem.axes), tile_(tile), phases_(problem.along_axes(&Axis::phases)) {
  for (int i = 0; i < kAxes; ++i) {
    const int64_t whole = (axes_[i].taps - 1) / (step(i) * tile.taps[i]);
    const int64_t rest = axes_[i].taps - whole * step(i) * tile.taps[i];
    counts_[i] = whole * axes_[i].stride + std::min(axes_[i].stride, rest);
  }
}

int64_t Terms::first_tap(int axis, int64_t phase, int64_t index) const {
  const int64_t stretch = quotient(index, axes_[axis].stride);
  return phase + index - stretch * axes_[axis].stride + stretch * step(axis) * tile_.taps[axis];
}

int64_t Terms::taps_from(int axis, int64_t first) const {
  return std::min(tile_.taps[axis],
                  ceil_div(std::max<int64_t>(axes_[axis].taps - first, 0), step(axis)));
}

Term Terms::operator()(int64_t phase, int64_t index) const {
  const Point its_phase = unravel(phase, phases_);
  const Point place = unravel(index, counts_);
  Term term;
  for (int i = 0; i < kAxes; ++i) {
    term.first[i] = first_tap(i, its_phase[i], place[i]);
    term.taps[i] = taps_from(i, term.first[i]);
  }
  return term;
}

std::vector<Point> Terms::first_taps() const {
  std::vector<Point> taps(phases() * count());
  for (int64_t i = 0; i < std::ssize(taps); ++i) taps[i] = (*this)(i / count(), i % count()).first;
  return taps;
}

Point Terms::phase_index(int64_t phase) const {
  Point index = unravel(phase, phases_);
  for (int i = 0; i < kAxes; ++i) index[i] = phases_[i] > 1 ? axes_[i].phase_of(index[i]) : 0;
  return index;
}

bool Terms::reaches(const Term& term, const Point& position) const {
  if (tile_.fold > 0) return volume(term.taps) > 0;
  const Point points = tile_.points();
  for (int i = 0; i < kAxes; ++i) {
    if (term.taps[i] == 0) return false;
    if (term.taps[i] < tile_.taps[i] && position[i] + 1 == points[i]) return false;
  }
  return true;
}

// Only the terms of the kernel's last stretch can be short.
double Terms::share_reached() const {
  double share = 1;
  for (int i = 0; i < kAxes; ++i) {
    const int64_t points = tile_.points()[i];
    int64_t missed = 0;
    for (int64_t phase = 0; phase < phases_[i]; ++phase) {
      for (int64_t index = std::max<int64_t>(counts_[i] - axes_[i].stride, 0); index < counts_[i];
           ++index) {
        const int64_t taps = taps_from(i, first_tap(i, phase, index));
        if (taps < tile_.taps[i]) missed += taps == 0 ? points : int{tile_.fold == 0};
      }
    }
    share *= 1 - double(missed) / double(phases_[i] * counts_[i] * points);
  }
  return share;
}

int64_t Terms::offset(const Term& term, int64_t tap_floats) const {
  int64_t tap = 0;
  for (int i = 0; i < kAxes; ++i) tap = tap * axes_[i].taps + term.first[i];
  return volume(term.taps) > 0 ? tap * tap_floats : 0;
}

PlaneStrides Terms::strides(int64_t tap_floats) const {
  PlaneStrides strides;
  for (int i = kWidth; i > kBatch; tap_floats *= axes_[i--].taps) {
    strides[i - kDepth] = step(i) * tap_floats;
  }
  if (tile_.fold > 0) strides[kHeight - kDepth] = strides[kWidth - kDepth] * tile_.fold;
  return strides;
}

// A term without taps reads the kernel's first, and makes zeros of it.
TransformShape Terms::weight_transform(const Point& taps, bool whole) const {
  TransformShape shape = tile_.transform(&WinogradMatrices::weights, whole);
  const bool is_empty = volume(taps) == 0;
  Point columns = taps;
  if (tile_.fold > 0) {
    columns = {1, 1, ceil_div(taps[kWidth], tile_.fold), std::min(taps[kWidth], tile_.fold)};
    shape.folded_taps = taps[kWidth];
  }
  for (int i = kDepth; i < kAxes; ++i) {
    for (std::vector<Rational>& row : shape.matrices[i - kDepth]) {
      if (is_empty) row.clear();
      row.resize(is_empty ? 1 : columns[i]);
    }
  }
  return shape;
}

}  // namespace tilefold::impl::conv
