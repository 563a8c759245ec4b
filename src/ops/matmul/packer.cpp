#include "ops/matmul/packer.hpp"

#include <utility>

namespace tilefold::impl::matmul {

Packer::Packer(const Problem& problem, const Blocking& blocking, const Target& target)
    : right_(problem.right),
      lanes_(target.lanes),
      panel_(blocking.panel),
      panel_floats_(spread_stride(blocking.part * pitch(panel_))) {
  copiers_.cover(problem.columns, panel_, [&](int64_t columns) {
    RunStrides from{right_.row, right_.column, panel_ * right_.column, right_.type};
    RunStrides to{pitch(columns), 1, panel_floats_};
    if (reads_rows(columns)) {
      std::swap(from.pixel, from.row);
      std::swap(to.pixel, to.row);
    }
    return Copier(target, columns, from, to, blocking.part);
  });
}

void Packer::operator()(const void* corner, int64_t depth, int64_t columns, float* panels) const {
  const int64_t whole = quotient(columns, panel_);
  if (reads_rows(panel_)) {
    copiers_[panel_](corner, panels, whole, depth);
  } else {
    copiers_[panel_](corner, panels, depth, whole);
  }
  if (const int64_t rest = columns - whole * panel_; rest > 0) {
    copiers_[rest](moved(corner, whole * panel_ * right_.column * size_of(right_.type)),
                   panels + whole * panel_floats_, depth);
  }
}

}  // namespace tilefold::impl::matmul
