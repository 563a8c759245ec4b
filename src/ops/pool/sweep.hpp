// A sweep folds the windows of a box of results. It cuts the box into rectangles whose windows have
// one size, and gives each to a kernel, so padding is never written out or read.
#pragma once

#include "base/interruption.hpp"
#include "ops/pool/kernel.hpp"
#include "ops/pool/source.hpp"

namespace tilefold::impl::pool {

class Sweep {
 public:
  struct Layout {
    Strides source;
    Strides places{};  // Of the places of the maxima, which a routed sum reads.
    Point image{};     // The extents by which places are numbered.
    Epilogue epilogue;
    PoolLanes lanes = PoolLanes::f32;
  };

  Sweep(Fold fold, const Walks& walks, const Layout& layout, ChannelCut panels,
        const Target& target);

  // Folds the box. locate(pixel) must give the epilogue's pointers for a result.
  template <class Locate>
  void operator()(const Box& box, int64_t channels, const Patch& source, const Patch& places,
                  const Locate& locate) const {
    Box piece = box;
    for (int64_t row = box[kHeight].begin; row < box[kHeight].end; row += piece_rows_) {
      piece[kHeight] = {row, std::min(row + piece_rows_, box[kHeight].end)};
      for (int64_t column = box[kWidth].begin; column < box[kWidth].end; column += piece_columns_) {
        piece[kWidth] = {column, std::min(column + piece_columns_, box[kWidth].end)};
        if (is_interrupted()) return;
        fold_piece(kernels_[channels], piece, source, places, locate);
      }
    }
  }

 private:
  using Runs = std::array<Run, kAxes>;

  // This is a table of kernels by the taps on the height and on the width. Each axis has an entry
  // for each usual number of taps, and one for any number. A last kernel is for empty windows.
  using Kernels = std::vector<PoolKernel>;

  template <class Locate>
  void fold_piece(const Kernels& kernels, const Box& box, const Patch& source, const Patch& places,
                  const Locate& locate) const {
    Runs runs{Run{.first = box[kBatch].begin, .source = box[kBatch].begin}};
    for (int64_t sheet = box[kDepth].begin; sheet < box[kDepth].end; ++sheet) {
      if (sheet > box[kDepth].begin && is_interrupted()) return;
      walks_[kDepth].for_each_run({sheet, sheet + 1}, [&](const Run& run) { runs[kDepth] = run; });
      walks_[kHeight].for_each_run(box[kHeight], [&](const Run& rows) {
        runs[kHeight] = rows;
        walks_[kWidth].for_each_run(box[kWidth], [&](const Run& columns) {
          runs[kWidth] = columns;
          const Point first{box[kBatch].begin, sheet, rows.first, columns.first};
          fold(kernels, runs, source, places, locate(first));
        });
      });
    }
  }

  Kernels generate(PoolWindow window, const Epilogue& epilogue, const Target& target) const;
  void fold(const Kernels& kernels, const Runs& runs, const Patch& source, const Patch& places,
            void* const* tensors) const;

  Fold fold_;
  Walks walks_;
  Strides source_;
  Strides places_;
  Strides image_;
  Range row_taps_;  // The numbers of taps that have kernels of their own.
  Range column_taps_;
  BySize<Kernels> kernels_;

  // A box is folded in rectangles of at most this size, so that a call with huge windows can be
  // interrupted between them.
  int64_t piece_rows_ = 1;
  int64_t piece_columns_ = 1;
};

}  // namespace tilefold::impl::pool
