// A blocking says how a matrix multiplication is cut. One call of the GEMM takes a strip of rows by
// a panel of columns, and a block has several of each.
#pragma once

#include "base/cpu.hpp"
#include "ops/matmul/problem.hpp"

namespace tilefold::impl::matmul {

struct Blocking {
  Blocking(const Problem& problem, int most_workers, const Cpu& cpu);

  int workers;

  // A long sum is cut into parts of this depth, each of which starts from 0. The cuts fix the
  // results' bits, so they follow from the whole depth alone.
  int64_t part;
  int64_t parts;

  int64_t strip;
  int64_t panel;
  int64_t rows;
  int64_t columns;

  int64_t row_blocks;
  int64_t column_blocks;
  int64_t blocks;  // Of the whole batch.
  int64_t task_blocks;

  bool stages_left;     // A strip of the left-hand side is copied to scratch.
  bool finishes_apart;  // A strip's sums go to scratch, and from there through the post-ops.
};

}  // namespace tilefold::impl::matmul
