#include "kernels/common/compensated_sum.hpp"

#include <limits>

#include "kernels/common/math.hpp"

namespace tilefold::impl {

void add_compensated(jit::Builder& k, jit::Address total, jit::Address excess, jit::Vec term) {
  const jit::Vec corrected = term - k.load(excess);
  const jit::Vec before = k.load(total);
  const jit::Vec after = before + corrected;
  k.store(total, after);
  // An excess that is not finite would turn an infinite total into NaN.
  const jit::Vec added = (after - before) - corrected;
  k.store(excess,
          select_less(math::abs(added), std::numeric_limits<float>::infinity(), added, 0.F));
}

CompensatedSum generate_compensated_sum(const Target& target) {
  jit::Builder k(target);
  const jit::Int terms = k.argument(offsetof(CompensatedSumArguments, terms));
  const jit::Int totals = k.argument(offsetof(CompensatedSumArguments, totals));
  const jit::Int excesses = k.argument(offsetof(CompensatedSumArguments, excesses));
  k.repeat(k.argument(offsetof(CompensatedSumArguments, vectors)), [&] {
    add_compensated(k, totals + 0, excesses + 0, k.load(terms + 0));
    for (const jit::Int pointer : {terms, totals, excesses}) k.advance(pointer, k.vector_bytes());
  });
  return CompensatedSum(k);
}

}  // namespace tilefold::impl
