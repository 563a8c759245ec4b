#include "kernels/common/row_sum.hpp"

#include "base/arithmetic.hpp"

namespace tilefold::impl {

RowSum generate_row_sum(const Target& target, int64_t floats, Type type) {
  jit::Builder k(target);
  const jit::Int first = k.argument(offsetof(RowSumArguments, rows));
  const jit::Int step = k.argument(offsetof(RowSumArguments, row_bytes));
  const jit::Int total = k.argument(offsetof(RowSumArguments, total));
  const auto next_columns = [&](int64_t count) {
    const auto lanes = [&](int64_t i) { return int(nth_block(count, k.lanes(), i).size()); };
    std::vector<jit::Vec> sums(ceil_div(count, k.lanes()));
    for (jit::Vec& sum : sums) sum = k.variable(0.F);
    const jit::Int row = k.pointer(first + 0);
    k.repeat(k.argument(offsetof(RowSumArguments, count)), [&] {
      for (int64_t i = 0; i < std::ssize(sums); ++i) {
        k.assign(sums[i], sums[i] + k.load(row + i * k.lanes() * size_of(type), lanes(i), type));
      }
      k.advance(row, step);
    });
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      const jit::Address place = total + i * k.vector_bytes();
      k.store(place, sums[i] + k.load(place, lanes(i)), lanes(i));
    }
    k.advance(first, count * size_of(type));
    k.advance(total, count * kFloatBytes);
  };
  const int64_t at_once = int64_t{8} * k.lanes();
  k.repeat(floats / at_once, [&] { next_columns(at_once); });
  if (floats % at_once != 0) next_columns(floats % at_once);
  return RowSum(k);
}

}  // namespace tilefold::impl
