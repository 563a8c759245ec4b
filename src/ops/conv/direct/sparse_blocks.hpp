// Computes the blocks of a 1x1 layer whose inputs are largely 0, as after a ReLU, from the other
// inputs alone. The bits are those of DirectBlocks, so each block can choose by its own data.
#pragma once

#include "kernels/common/finish.hpp"
#include "kernels/reduce/sparse.hpp"
#include "ops/conv/direct/input_stage.hpp"
#include "ops/conv/outputs.hpp"

namespace tilefold::impl::conv {

class SparseBlocks {
 public:
  // Gives how many panels a task should take, or 0 if the plan cannot gain by leaving zeros out.
  // The problem has long rows.
  static int64_t panels_per_task(const Problem& problem, const DirectScheme& scheme, int workers,
                                 const Cpu& cpu);

  SparseBlocks(const Problem& problem, const Panels& panels, const InputLayout& input,
               const Cpu& cpu, const OutputStage& output, ScratchLayout& layout);

  // Whether a sample of the block's input has enough zeros.
  bool suits(const void* input, int64_t pixels) const;

  // `panels` start at a multiple of panels_per_task.
  void compute(const void* input, Range panels, ConvBlock block) const;

 private:
  struct Kernels {
    SparseKernel multiply;
    Finish finish_many;
    Finish finish_one;
  };

  void list_inputs(const void* input, int64_t pixels, int64_t count, int64_t ahead,
                   int64_t* list) const;

  const OutputStage& output_;
  int64_t depth_;
  int64_t width_;
  int64_t pitch_;   // The bytes from one pixel of the input to the next.
  int64_t bundle_;  // The panels that one kernel call takes.
  int64_t strip_;   // The pixels whose sums are kept at once.
  double most_share_;
  Slot<int64_t> list_;
  Slot<float> sums_;
  BySize<Kernels> by_panels_;
};

}  // namespace tilefold::impl::conv
