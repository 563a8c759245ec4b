// Sums a pointwise weight gradient from the inputs that are not 0. It transposes a block's input,
// so that to the sparse GEMM each input channel is a pixel, and the outputs' gradient is weights.
#include <algorithm>
#include <utility>
#include <vector>

#include "base/memory.hpp"
#include "kernels/common/finite.hpp"
#include "kernels/reduce/sparse.hpp"
#include "ops/conv/gradient/kind.hpp"

namespace tilefold::impl::conv {
namespace {

class SparseSums final : public DirectSums {
 public:
  SparseSums(const Problem& problem, const Panels& panels, const GradientScheme& scheme,
             const InputLayout& input, const Strides& /*gradient*/, const Cpu& cpu,
             ScratchLayout& layout)
      : width_(panels.widest()),
        chunk_(scheme.order.sparse_chunk),
        most_inputs_(scheme.inputs),
        pitch_(spread_stride(volume(input.block))),
        planes_(layout.add<float>(pitch_ * most_inputs_)),
        table_(layout.add<Chunk>(ceil_div(volume(input.block), chunk_) * most_inputs_ + 1)),
        partial_(layout.add<float>(most_inputs_ * width_)),
        transpose_(input.output_strides(), {Strides::dense(input.block, 1).pixel, pitch_},
                   {{problem.group_inputs, most_inputs_}}, input.block[kWidth], cpu.target),
        is_finite_(cpu.target) {
    const Grid grid(problem.along_axes(&Axis::output), input.block);
    for (const int64_t block : {int64_t{0}, grid.count() - 1}) {
      list_by_pixels_.cover(volume(extents_of(grid[block])), kHuge, [&](int64_t pixels) {
        return generate_listing(cpu.target, {pixels, chunk_, pitch_, most_inputs_});
      });
    }
    const auto ending_in = [&](std::vector<PostOp> post_ops) {
      return generate_sparse_gemm(cpu.target, {width_, width_, chunk_},
                                  {std::move(post_ops), {{.column = width_}}});
    };
    start_ = ending_in({kUnsignZeros});
    add_ = ending_in({{PostOpKind::sum, 1}, kUnsignZeros});
    plan_bytes_made() += int64_t{sizeof(SparseSums)};
  }

  void take_input(const Block& block, int64_t inputs) const override {
    float* const planes = planes_.in(block.scratch);
    transpose_.copy(block.input, planes, extents_of(block.box), {0, inputs});
    list_by_pixels_[volume(extents_of(block.box))]({planes, table_.in(block.scratch), inputs});
  }

  void add(const Block& block, const Panel& /*panel*/, int64_t inputs,
           float* piece) const override {
    const int64_t pixels = volume(extents_of(block.box));
    const auto* const gradient = static_cast<const float*>(block.gradient);
    const bool may_skip = is_finite_({gradient, static_cast<size_t>(pixels * width_)});
    void* const sums = piece;
    SparseArguments call{.pixels = inputs, .partial = partial_.in(block.scratch), .tensors = &sums};
    Chunk* chunks = table_.in(block.scratch);
    for (int64_t first = 0; first < pixels; first += chunk_, chunks += most_inputs_) {
      const int64_t count = std::min(chunk_, pixels - first);
      for (int64_t i = 0; i < inputs && !may_skip; ++i) {
        chunks[i].mask = ~uint64_t{0} >> (Chunk::kMostInputs - count);  // 0 times infinity is NaN.
      }
      call.chunks = chunks;
      call.weights = static_cast<const Word*>(block.gradient) + first * width_;
      call.resume = first > 0 ? 1 : 0;
      call.finish = first + count == pixels ? 1 : 0;
      (block.is_first ? start_ : add_)(call);
    }
  }

 private:
  int64_t width_;
  int64_t chunk_;  // In pixels.
  int64_t most_inputs_;
  int64_t pitch_;  // The floats from one channel's plane to the next.
  Slot<float> planes_;
  Slot<Chunk> table_;
  Slot<float> partial_;
  Staging transpose_;
  FiniteCheck is_finite_;
  BySize<ListKernel> list_by_pixels_;
  SparseKernel start_;
  SparseKernel add_;
};

}  // namespace

const GradientKind kSparseGradient{.make_sums = make_sums_of<SparseSums>};

}  // namespace tilefold::impl::conv
