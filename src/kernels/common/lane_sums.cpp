#include "kernels/common/lane_sums.hpp"

namespace tilefold::impl {
namespace {

using jit::Builder;
using jit::Vec;

// In every quad, the sums of a's two pairs of neighbours and then those of b's.
Vec add_pairs(Builder& k, Vec a, Vec b) {
  const auto unzip = [&](int half) {
    jit::Lanes pattern{};
    for (int i = 0; i < k.lanes(); ++i) {
      pattern[i] = (i & 2) / 2 * k.lanes() + i / 4 * 4 + (i & 1) * 2 + half;
    }
    return k.shuffle(a, b, pattern);
  };
  return unzip(0) + unzip(1);
}

}  // namespace

Vec add_lanes(Builder& k, std::span<const Vec> sums) {
  const auto at = [&](size_t i) { return sums[std::min(i, sums.size() - 1)]; };
  const Vec first = add_pairs(k, at(0), at(1));
  Vec total = add_pairs(k, first, sums.size() > 2 ? add_pairs(k, at(2), at(3)) : first);
  for (int distance = 4; distance < k.lanes(); distance *= 2) {
    jit::Lanes pattern{};
    for (int i = 0; i < k.lanes(); ++i) pattern[i] = i ^ distance;
    total = total + k.shuffle(total, total, pattern);
  }
  return total;
}

}  // namespace tilefold::impl
