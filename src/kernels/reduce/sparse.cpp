#include "kernels/reduce/sparse.hpp"

#include <cstddef>
#include <vector>

namespace tilefold::impl {
namespace {

class SparseWriter {
 public:
  SparseWriter(jit::Builder& k, const SparseGemm& gemm, const Epilogue& epilogue)
      : k_(k), gemm_(gemm), epilogue_(epilogue), vectors_(ceil_div(gemm.channels, k.lanes())) {}

  void write() {
    k_.repeat(k_.argument(offsetof(SparseArguments, pixels)), [&] {
      pixel();
      k_.advance(chunk_, sizeof(Chunk));
      k_.advance(partial_, vectors_ * k_.vector_bytes());
      k_.advance(column_, 1);
    });
  }

 private:
  void pixel() {
    const TileShape shape{1, 1, static_cast<int>(gemm_.channels)};
    const TilePlace place{.tensors_field = offsetof(SparseArguments, tensors), .column = column_};
    std::vector<jit::Vec> sums(vectors_);
    for (jit::Vec& sum : sums) sum = k_.variable(0.F);
    k_.if_zero(k_.argument(offsetof(SparseArguments, resume)), {}, [&] {
      for (int64_t i = 0; i < vectors_; ++i) {
        k_.assign(sums[i], k_.operand(partial_ + i * k_.vector_bytes(), k_.lanes()));
      }
    });
    prefetch(offsetof(SparseArguments, next_weights), gemm_.weight_pace, whole_panels());
    prefetch(offsetof(SparseArguments, next_input), gemm_.input_pace, 1);
    k_.if_zero(k_.argument(offsetof(SparseArguments, finish)), {},
               [&] { prefetch_tile(k_, epilogue_, shape, place, kPixelsAhead); });
    const jit::Int next_inputs = k_.load_int(chunk_ + (sizeof(Chunk) + offsetof(Chunk, inputs)));
    for (int64_t i = 0; i < gemm_.chunk_inputs * kFloatBytes; i += kLineBytes) {
      k_.prefetch_l1(next_inputs + i);
    }
    multiply(sums);
    k_.if_zero(
        k_.argument(offsetof(SparseArguments, finish)),
        [&] {
          for (int64_t i = 0; i < vectors_; ++i) {
            k_.store(partial_ + i * k_.vector_bytes(), sums[i]);
          }
        },
        [&] { finish_tile(k_, epilogue_, shape, place, sums); });
  }

  void multiply(const std::vector<jit::Vec>& sums) {
    const int64_t in_panel = gemm_.width / k_.lanes();
    const int64_t in_whole_panels = whole_panels() * in_panel;
    const jit::Int inputs = k_.load_int(chunk_ + offsetof(Chunk, inputs));
    const jit::Int weights = k_.argument(offsetof(SparseArguments, weights));
    k_.for_each_bit(k_.load_int(chunk_ + offsetof(Chunk, mask)), [&](jit::Int index) {
      const jit::Vec value = k_.broadcast(k_.indexed(inputs, index, kFloatBytes) + 0);
      jit::Int row = k_.indexed(weights, index, gemm_.width * kFloatBytes);
      for (int64_t i = 0; i < vectors_; ++i) {
        if (i == in_whole_panels) {
          row = k_.indexed(k_.argument(offsetof(SparseArguments, last_weights)), index,
                           (vectors_ - i) * k_.vector_bytes());
        }
        const int64_t panel = i < in_whole_panels ? i / in_panel : 0;
        const int64_t floats = panel * gemm_.panel_stride + i % in_panel * k_.lanes();
        k_.accumulate(sums[i], value, k_.operand(row + floats * kFloatBytes, k_.lanes()));
      }
    });
  }

  // The stream's place waits in the arguments, since the epilogue needs the registers.
  void prefetch(size_t field, int64_t pace, int64_t panels) {
    if (pace == 0) return;
    const jit::Int next = k_.argument(field + offsetof(Prefetch, start));
    for (int64_t panel = 0; panel < panels; ++panel) {
      for (int64_t line = 0; line < pace; line += kLineBytes) {
        k_.prefetch_l2(next + (panel * gemm_.panel_stride * kFloatBytes + line));
      }
    }
    k_.advance(next, k_.argument(field + offsetof(Prefetch, step)));
    k_.store_int(jit::Builder::field(field + offsetof(Prefetch, start)), next);
  }

  int64_t whole_panels() const { return vectors_ * k_.lanes() / gemm_.width; }

  static constexpr int64_t kPixelsAhead = 3;

  jit::Builder& k_;
  const SparseGemm& gemm_;
  const Epilogue& epilogue_;
  int64_t vectors_;

  jit::Int chunk_ = k_.argument(offsetof(SparseArguments, chunks));
  jit::Int partial_ = k_.argument(offsetof(SparseArguments, partial));
  jit::Int column_ = k_.integer(0);
};

}  // namespace

ListKernel generate_listing(const Target& target, const Listing& listing) {
  jit::Builder k(target);
  const jit::Int input = k.argument(offsetof(ListArguments, input));
  const jit::Int chunk = k.argument(offsetof(ListArguments, chunks));
  const int64_t chunk_bytes = listing.chunk_stride * int64_t{sizeof(Chunk)};
  const auto list = [&](int64_t count) {
    const jit::Int mask = k.integer(0);
    for (int64_t i = 0; i < count; i += k.lanes()) {
      const auto lanes = static_cast<int>(std::min<int64_t>(k.lanes(), count - i));
      k.mark_lanes(mask, k.operand(input + i * kFloatBytes, lanes), i);
    }
    k.store_int(chunk + offsetof(Chunk, mask), mask);
    k.store_int(chunk + offsetof(Chunk, inputs), input);
    k.advance(input, count * kFloatBytes);
    k.advance(chunk, chunk_bytes);
  };
  k.repeat(k.argument(offsetof(ListArguments, pixels)), [&] {
    k.repeat(listing.inputs / listing.chunk_inputs, [&] { list(listing.chunk_inputs); });
    if (const int64_t rest = listing.inputs % listing.chunk_inputs) list(rest);
    k.advance(input, (listing.pixel_stride - listing.inputs) * kFloatBytes);
    k.advance(chunk, int64_t{sizeof(Chunk)} -
                         ceil_div(listing.inputs, listing.chunk_inputs) * chunk_bytes);
  });
  return ListKernel(k);
}

SparseKernel generate_sparse_gemm(const Target& target, const SparseGemm& gemm,
                                  const Epilogue& epilogue) {
  jit::Builder k(target);
  SparseWriter(k, gemm, epilogue).write();
  return SparseKernel(k);
}

}  // namespace tilefold::impl
