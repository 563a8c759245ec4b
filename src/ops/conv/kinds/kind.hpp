// A kind of kernel computes a direct convolution in its own way: the GEMM, the GEMM on matrix
// registers, the window kernel or the dot kernel. Each is a type that knows how it cuts panels,
// lays out its operands, what it costs and which code it generates. The rest of the convolution
// asks the kind, and never which kind it is.
#pragma once

#include "base/cpu.hpp"
#include "kernels/common/epilogue.hpp"
#include "kernels/reduce/reduce.hpp"
#include "ops/conv/problem.hpp"

namespace tilefold::impl::conv {

struct Panels;
struct DirectSetup;
struct RowSetup;

struct KindTraits {
  const char* name = "";  // As `explain` prints it.

  // A panel is several whole groups, and so has inputs of its own. Otherwise it lies within one.
  bool spans_groups = false;

  // A vector holds inputs and not outputs, so a tap's weights are [output][input].
  bool has_inputs_in_lanes = false;

  // A panel's weights are [vector][depth][lane] and not [depth][width].
  bool stores_vectors_apart = false;

  // The code for a row of taps is unrolled, so that neighbouring outputs share their loads.
  bool unrolls_taps = false;

  // One step adds a whole vector of terms, so a sum can be longer for the same error.
  bool adds_vectors = false;

  // One call can take several short rows of a block.
  bool stacks_rows = false;

  // It reads on from the end of one such row into the next, and so takes any number of them.
  bool rows_run_on = false;

  // It comes back to each row of the input for every row of taps, and so likes narrow blocks.
  bool revisits_rows = false;

  // It can leave out the taps that fall on padding along the width.
  bool can_skip_columns = true;

  // It can stop a sum and resume it, so that a chunk of the weights stays in L2.
  bool chunks_weights = false;

  bool prefetches_weights = true;

  // It needs the system's permission for matrix registers, and a task must release them.
  bool uses_matrices = false;

  // Whether a vector holds neighbouring outputs of one group, as Winograd's products must.
  bool has_one_group_in_lanes() const { return !spans_groups && !has_inputs_in_lanes; }
};

class KernelKind : public KindTraits {
 public:
  // Sets the panels' size, and whatever else of them differs from f32 in plain words.
  virtual void cut(Panels& panels, const Problem& problem, const Cpu& cpu) const = 0;

  // Gives the most pixels that it sums at once.
  virtual int64_t tile_pixels(const Panels& panels, const Cpu& cpu) const = 0;

  // Gives the words from one staged pixel of this many channels to the next.
  virtual int64_t staged_pitch(const Panels& panels, int64_t channels) const = 0;

  // Gives the cycles of one call whose data is in the cache. `depth` counts words.
  virtual double cycles(const Panels& panels, int64_t channels, int64_t rows, int64_t columns,
                        double depth, const Cpu& cpu) const = 0;

  // Gives the factor by which its loads of the input slow it, where L1 serves them badly.
  virtual double slowdown(const DirectSetup& setup) const = 0;

  // Gives the steps of prefetching that a call makes for each entry of its table.
  virtual int64_t prefetch_steps(const RowSetup& row) const = 0;

  virtual ReduceKernel generate(const RowSetup& row, int64_t rows, const PrefetchPaces& paces,
                                const Epilogue& epilogue) const = 0;

 protected:
  constexpr explicit KernelKind(const KindTraits& traits) : KindTraits(traits) {}
  ~KernelKind() = default;
};

const KernelKind& gemm_kind();
const KernelKind& matrix_kind();
const KernelKind& window_kind();
const KernelKind& dot_kind();

// The choice depends on the weights' shape and the types, but not on the image.
const KernelKind& choose_kind(const Problem& problem, const Target& target);

}  // namespace tilefold::impl::conv
