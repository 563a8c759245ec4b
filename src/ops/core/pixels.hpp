// Points and boxes of pixels. A pixel is one place in a tensor's batch and spatial axes, with all
// its channels.
#pragma once

#include <array>
#include <cstdint>

#include "base/arithmetic.hpp"

namespace tilefold::impl {

// The batch is an axis like the others. A tensor of lower rank has outer axes of extent 1.
enum : int { kBatch, kDepth, kHeight, kWidth, kAxes };

// Gives the pixel axis for any axis of a tensor but its channels.
constexpr int problem_axis(int rank, int axis) { return axis == 0 ? kBatch : kAxes - rank + axis; }

using Point = std::array<int64_t, kAxes>;
using Box = std::array<Range, kAxes>;

inline int64_t volume(const Point& extents) {
  int64_t product = 1;
  for (const int64_t extent : extents) product = capped_product(product, extent);
  return product;
}

// Gives point number `index` of a grid in row-major order. After the last comes the first again.
inline Point unravel(int64_t index, const Point& extents) {
  Point point;
  for (int axis = kWidth; axis >= 0; --axis) {
    const int64_t outer = quotient(index, extents[axis]);
    point[axis] = index - outer * extents[axis];
    index = outer;
  }
  return point;
}

// Gives point number `index` of a sequence that is scattered over a grid, for taking samples.
inline Point scattered_point(int64_t index, const Point& extents) {
  auto random = static_cast<uint64_t>(index + 1) * 0x9e3779b97f4a7c15;
  Point point;
  for (int axis = 0; axis < kAxes; ++axis) {
    // Extents are under 2^50, so a fraction of 13 bits does not overflow.
    point[axis] = static_cast<int64_t>(random >> 51) * extents[axis] >> 13;
    random = (random ^ random >> 29) * 6364136223846793005U;
  }
  return point;
}

inline Point corner_of(const Box& box) {
  return {box[kBatch].begin, box[kDepth].begin, box[kHeight].begin, box[kWidth].begin};
}

inline Point extents_of(const Box& box) {
  return {box[kBatch].size(), box[kDepth].size(), box[kHeight].size(), box[kWidth].size()};
}

// Gives a box of the same extents whose corner is at 0.
inline Box at_origin(Box box) {
  for (Range& range : box) range = {0, range.size()};
  return box;
}

// Calls visit(point) for the start of each row of the box.
template <class Visit>
void for_each_row(const Box& box, const Point& step, const Visit& visit) {
  for (int64_t n = box[kBatch].begin; n < box[kBatch].end; n += step[kBatch]) {
    for (int64_t d = box[kDepth].begin; d < box[kDepth].end; d += step[kDepth]) {
      for (int64_t h = box[kHeight].begin; h < box[kHeight].end; h += step[kHeight]) {
        visit(Point{n, d, h, box[kWidth].begin});
      }
    }
  }
}

// With these steps, for_each_row visits every row, or only the first row of each 2-D image.
constexpr Point kEveryRow{1, 1, 1, 1};
constexpr Point kEverySheet{1, 1, kHuge, 1};

// A grid is some extents cut into blocks, which are numbered in row-major order.
class Grid {
 public:
  Grid(const Point& extents, const Point& block) : extents_(extents), block_(block) {
    for (int i = 0; i < kAxes; ++i) counts_[i] = ceil_div(extents[i], block[i]);
  }

  int64_t count() const { return volume(counts_); }

  // Gives block number `index`. After the last block comes the first again.
  Box operator[](int64_t index) const {
    const Point place = unravel(index, counts_);
    Box box;
    for (int i = 0; i < kAxes; ++i) box[i] = nth_block(extents_[i], block_[i], place[i]);
    return box;
  }

 private:
  Point extents_;
  Point block_;
  Point counts_{};
};

}  // namespace tilefold::impl
