// Adds one block of pixels to one piece of a direct weight gradient. This is the interface, with
// what its kinds share; gradient/kind.hpp lists them.
#pragma once

#include "ops/conv/direct/input_stage.hpp"
#include "ops/conv/direct/upcoming.hpp"
#include "ops/conv/gradient/scheme.hpp"

namespace tilefold::impl::conv {

// Gives the bytes to prefetch. A task prefetches a tensor only if it reads most of its channels.
UpcomingBytes upcoming_bytes(const Problem& problem, const Panels& panels,
                             const GradientScheme& scheme, const InputLayout& input,
                             const Cpu& cpu);

// Gives the forward scheme that reads the input as this order's kernels do.
DirectScheme reading_plan(const Problem& problem, const Panels& panels, const GradientOrder& order);

// Gives those of a box's rows in which a tap does not fall on padding, counted from its corner.
Box rows_inside(const InputLayout& input, const Box& box, const Point& tap);

// Gives those of a block's columns that a tap's GEMM sums over.
Range summed_columns(const InputLayout& input, Range columns, int64_t tap);

// Gives the share of all products that is left when those with padding are skipped.
double share_summed(const Problem& problem, const InputLayout& input);

// Gives the elements from a block's origin to what a tap reads for one column.
int64_t input_offset(const InputLayout& input, const Point& tap, int64_t column);

// Lists an entry for each row, from the strides of the GEMM's two operands, and gives their number.
int64_t list_rows_of(const Box& rows, const Strides& first, const Strides& second, Tap* table);

inline int64_t row_count(const GradientScheme& scheme) {
  return volume(scheme.order.block) / scheme.order.block[kWidth];
}

struct RowProduct {
  ReduceKernel kernel;
  int64_t steps;  // The steps of prefetching for each entry of its table.
};

// Makes a kernel for each number of columns that summed_columns can give.
template <class Make>
BySize<RowProduct> by_summed_columns(const InputLayout& input, const Make& make) {
  const Axis& width = input.axes[kWidth];
  BySize<RowProduct> products(width.output, input.block[kWidth], make);
  for (const Range columns : unlike_blocks(width.output, input.block[kWidth])) {
    for (int64_t tap = 0; input.skips_columns && tap < width.taps; ++tap) {
      products.cover(summed_columns(input, columns, tap).size(), kHuge, make);
    }
  }
  return products;
}

class DirectSums {
 public:
  struct Block {
    Box box;
    const void* input;  // Where the box's first output finds its first tap.
    void* gradient;
    std::byte* scratch;
    bool is_first;  // It is the first of its slice, so the piece holds nothing yet.
    Upcoming upcoming;
  };

  DirectSums() = default;
  DirectSums(const DirectSums&) = delete;
  DirectSums& operator=(const DirectSums&) = delete;
  virtual ~DirectSums() = default;

  // Prepares a block's input, once for all the panels that share it.
  virtual void take_input(const Block& /*block*/, int64_t /*inputs*/) const {}

  virtual void add(const Block& block, const Panel& panel, int64_t inputs, float* piece) const = 0;
};

}  // namespace tilefold::impl::conv
