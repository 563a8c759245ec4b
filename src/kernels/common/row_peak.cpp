#include "kernels/common/row_peak.hpp"

#include "kernels/common/math.hpp"

namespace tilefold::impl {

// Magnitudes are in the same order as their bits are as integers, where NaN comes after infinity.
RowPeak generate_row_peak(const Target& target, int64_t floats) {
  jit::Builder k(target);
  std::vector<jit::Vec> peaks(floats / k.lanes());
  for (jit::Vec& peak : peaks) peak = k.variable(0.F);
  const jit::Int row = k.argument(offsetof(RowPeakArguments, rows));
  k.repeat(k.argument(offsetof(RowPeakArguments, count)), [&] {
    for (int64_t i = 0; i < std::ssize(peaks); ++i) {
      k.raise(peaks[i], math::abs(k.load(row + i * k.vector_bytes())), Type::s32);
    }
    k.advance(row, floats * kFloatBytes);
  });
  const jit::Vec weight = k.broadcast(jit::Builder::field(offsetof(RowPeakArguments, weight)));
  const jit::Int results = k.argument(offsetof(RowPeakArguments, peaks));
  for (int64_t i = 0; i < std::ssize(peaks); ++i) {
    const jit::Vec result = k.load(results + i * k.vector_bytes());
    k.raise(result, peaks[i] * weight, Type::s32);
    k.store(results + i * k.vector_bytes(), result);
  }
  return RowPeak(k);
}

}  // namespace tilefold::impl
