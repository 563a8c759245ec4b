// Computes a direct convolution one block and one bundle at a time, from the inputs that are not 0.
// It adds them in the order of DirectBlocks, and cuts long sums in the same places.
#pragma once

#include <vector>

#include "kernels/reduce/sparse.hpp"
#include "ops/conv/direct/input_stage.hpp"
#include "ops/conv/direct/sum_cut.hpp"
#include "ops/conv/outputs.hpp"
#include "ops/conv/sparse/scheme.hpp"
#include "ops/core/block_totals.hpp"

namespace tilefold::impl::conv {

class SparseBlocks {
 public:
  SparseBlocks(const Problem& problem, const Panels& panels, const SparseScheme& scheme,
               const InputLayout& input, const Cpu& cpu, ScratchLayout& layout);

  // Finds the zeros among a box's inputs, and gives about the share of the others. `input` is where
  // its first output finds its first tap.
  double list(const Box& box, const void* input, std::byte* scratch) const;

  // The packed weights of a bundle, and of the one that comes next.
  struct Weights {
    const Word* own;
    const Word* next;
  };

  // Computes the listed box for the channels of `output`, and prefetches `upcoming` meanwhile.
  void compute(const Box& box, Weights weights, const ConvBlock& output, Stretch upcoming) const;

 private:
  // Some inputs of one tap. The table has a row for each of their chunks.
  struct Term {
    Point tap;
    Range words;
    int64_t first_row;
    int64_t weight_row;
    bool ends_part;
  };

  struct PhaseTerms {
    Point index;
    std::vector<Term> terms;
  };

  struct Work;

  void add_phase(const Point& index, const SumCut& cut);
  Box positions_in(const PhaseTerms& phase, Box box) const;
  void list_term(const Term& term, const Box& box, const void* input, Chunk* chunks) const;
  void compute_phase(Work& work, const PhaseTerms& phase, const Box& box) const;
  void finish(Work& work, const PhaseTerms& phase, const Box& box) const;

  InputLayout input_;
  int64_t width_;  // Of a panel.
  int64_t lanes_;
  int64_t depth_;  // The words in one output's sum.
  int64_t chunk_inputs_;
  int64_t pixels_;    // In a row of the table.
  int64_t rows_ = 1;  // The first is blank.
  std::vector<PhaseTerms> phases_;
  OutputStage output_;
  SparseGemm gemm_;
  BySize<ListKernel> list_by_words_;
  BySize<SparseKernel> multiply_by_channels_;
  Slot<Chunk> table_;
  Slot<float> partial_;
  std::optional<BlockTotals> totals_;  // Only a long sum has totals.
};

}  // namespace tilefold::impl::conv
