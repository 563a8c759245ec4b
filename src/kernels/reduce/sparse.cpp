#include "kernels/reduce/sparse.hpp"

#include <vector>

#include "base/arithmetic.hpp"

namespace tilefold::impl {

SparseKernel generate_sparse_product(const Target& target, const SparseShape& shape) {
  constexpr int64_t kEntryBytes = sizeof(int64_t);
  jit::Builder k(target);
  const int64_t vectors = shape.width / k.lanes();
  const int64_t prefetched =
      round_up(2 * shape.width * kFloatBytes, kLineBytes);  // For each pixel.
  const jit::Int input = k.argument(offsetof(SparseArguments, input));
  const jit::Int list = k.argument(offsetof(SparseArguments, list));
  const jit::Int weights = k.argument(offsetof(SparseArguments, weights));
  const jit::Int next = k.argument(offsetof(SparseArguments, next_weights));
  const jit::Int place = k.argument(offsetof(SparseArguments, sums));
  k.repeat(k.argument(offsetof(SparseArguments, pixels)), [&] {
    std::vector<jit::Vec> sums(shape.panels * vectors);
    for (int64_t i = 0; i < std::ssize(sums); ++i) sums[i] = k.load(place + i * k.vector_bytes());
    for (int64_t panel = 0; panel < shape.panels; ++panel) {
      for (int64_t line = 0; line < prefetched; line += kLineBytes) {
        k.prefetch_l2(next + (panel * shape.panel_stride * kFloatBytes + line));
      }
    }
    k.repeat(k.load_int(list + 0), [&] {
      k.advance(list, kEntryBytes);
      const jit::Int value = k.load_int(list + 0);
      const jit::Int row = k.scaled(value, shape.width);
      k.advance(row, weights);
      k.advance(value, input);
      const jit::Vec factor = k.broadcast(value + 0);
      for (int64_t i = 0; i < std::ssize(sums); ++i) {
        const int64_t floats = i / vectors * shape.panel_stride + i % vectors * k.lanes();
        k.accumulate(sums[i], factor, k.operand(row + floats * kFloatBytes, k.lanes()));
      }
    });
    for (int64_t i = 0; i < std::ssize(sums); ++i) k.store(place + i * k.vector_bytes(), sums[i]);
    k.advance(list, kEntryBytes);
    k.advance(input, shape.pixel_stride * kFloatBytes);
    k.advance(next, prefetched);
    k.advance(place, std::ssize(sums) * k.vector_bytes());
  });
  return SparseKernel(k);
}

}  // namespace tilefold::impl
