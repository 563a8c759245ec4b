// A packer copies a block of the right-hand side into the f32 panels that the GEMM reads.
#pragma once

#include "kernels/common/copy.hpp"
#include "ops/core/by_size.hpp"
#include "ops/matmul/blocking.hpp"

namespace tilefold::impl::matmul {

class Packer {
 public:
  Packer(const Problem& problem, const Blocking& blocking, const Target& target);

  // Gives the floats from row to row of a panel that has so many columns.
  int64_t pitch(int64_t columns) const { return round_up(columns, lanes_); }
  int64_t panel_floats() const { return panel_floats_; }

  void operator()(const void* corner, int64_t depth, int64_t columns, float* panels) const;

 private:
  // Whether whole panels are filled side by side, so that the source is read in its own order.
  bool reads_rows(int64_t columns) const { return right_.column == 1 && columns == panel_; }

  Matrices right_;
  int64_t lanes_;
  int64_t panel_;
  int64_t panel_floats_;
  BySize<Copier> copiers_;  // By a panel's columns.
};

}  // namespace tilefold::impl::matmul
