// What an operation tells the reduce-then-map plan: its arithmetic, as a list of rounds.
//
// A row is all the values along the reduced axes. A round reduces a row to one or two totals, makes
// as many statistics of them, and then maps each of its values with those. The next round takes the
// mapped values, and those of the last round are the result. For example, these two rounds
// standardise a row of n values:
//
//   mean = sum(x) / n                 d = x - mean
//   scale = 1 / sqrt(sum(d^2) / n)    y = d * scale
#pragma once

#include <functional>
#include <vector>

#include "jit/builder.hpp"

namespace tilefold::impl::reduce_map {

// How a row's values become one total. A maximum may miss a NaN. Only the first round may take
// first values, and it then takes nothing else.
enum class Fold { sum, max, first };

using Vecs = std::vector<jit::Vec>;

// The functions record their arithmetic in the kernel language, and work lane by lane. `earlier`
// holds the statistics of the round before.
struct Reduction {
  Fold fold{};
  std::function<jit::Vec(jit::Vec value, const Vecs& earlier)> measure{};  // Gives what is folded.
};

constexpr int kMostReductions = 2;

// Any function that is left out changes nothing. But if the last round has no map, its first
// statistic is the result. A map may keep three vectors alive at once, counting the value, or two
// if any round has two reductions.
struct Round {
  std::vector<Reduction> reductions;
  std::function<Vecs(const Vecs& totals, const Vecs& earlier)> statistics{};
  std::function<jit::Vec(jit::Vec value, const Vecs& statistics)> map{};

  bool takes_first_values() const { return reductions.front().fold == Fold::first; }
};

}  // namespace tilefold::impl::reduce_map
