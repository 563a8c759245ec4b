// What an operation tells the reduce-then-map plan: its arithmetic, as a list of rounds.
//
// A row is all the values along the reduced axis. A round reduces a row to one statistic, and then
// maps each of its values with that. The next round takes the mapped values, and those of the last
// round are the result. For example, these two rounds standardise a row of n values:
//
//   mean = sum(x) / n                 d = x - mean
//   scale = 1 / sqrt(sum(d^2) / n)    y = d * scale
#pragma once

#include <functional>

#include "jit/builder.hpp"

namespace tilefold::impl::reduce_map {

// How a row's values become one total. A maximum may miss a NaN.
enum class Fold { sum, max };

// The functions record their arithmetic in the kernel language. They work lane by lane, and may
// keep three vectors alive at once, counting the value but not the statistic.
struct Round {
  Fold fold{};
  std::function<jit::Vec(jit::Vec value)> measure = std::identity();  // Gives what is folded.
  std::function<jit::Vec(jit::Vec total)> statistic = std::identity();
  std::function<jit::Vec(jit::Vec value, jit::Vec statistic)> map{};
};

}  // namespace tilefold::impl::reduce_map
