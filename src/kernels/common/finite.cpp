#include "kernels/common/finite.hpp"

#include <bit>
#include <numeric>

namespace tilefold::impl {

bool all_finite(std::span<const float> values) {
  // It has no branch, so that it vectorises: only an exponent of all ones carries into the sign.
  uint32_t carries = 0;
  for (const float value : values) {
    carries |= (std::bit_cast<uint32_t>(value) & 0x7f800000) + 0x00800000;
  }
  return carries >> 31 == 0;
}

// Only a finite number times 0 is 0.
FiniteCheck::FiniteCheck(const Target& target) {
  jit::Builder k(target);
  const jit::Vec zero = k.variable(0.F);
  std::array<jit::Vec, 4> sums;
  for (jit::Vec& sum : sums) sum = k.variable(0.F);
  step_ = std::ssize(sums) * k.lanes();
  const jit::Int values = k.argument(offsetof(Arguments, values));
  k.repeat(k.argument(offsetof(Arguments, steps)), [&] {
    for (int i = 0; i < std::ssize(sums); ++i) {
      k.accumulate(sums[i], k.load(values + i * k.vector_bytes()), zero);
    }
    k.advance(values, std::ssize(sums) * k.vector_bytes());
  });
  k.store_int(jit::Builder::field(offsetof(Arguments, found)),
              k.non_finite(std::accumulate(sums.begin(), sums.end(), zero)));
  kernel_ = jit::Kernel<Arguments>(k);
}

bool FiniteCheck::operator()(std::span<const float> values) const {
  Arguments arguments{values.data(), std::ssize(values) / step_};
  kernel_(arguments);
  return arguments.found == 0 && all_finite(values.subspan(arguments.steps * step_));
}

}  // namespace tilefold::impl
