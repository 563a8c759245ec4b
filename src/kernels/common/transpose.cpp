#include "kernels/common/transpose.hpp"

#include <optional>

namespace tilefold::impl {
namespace {

using jit::Builder;
using jit::Lanes;
using jit::Vec;

// Half of one stage of a transposition, between rows that are `distance` apart. The first two
// stages unzip the lanes of each quad and the later ones the quads: each is one instruction on x86.
Lanes transposition_pattern(int lanes, int distance, int half) {
  Lanes pattern{};
  for (int i = 0; i < lanes; ++i) {
    pattern[i] = distance < 4 ? (i & 2) / 2 * lanes + i / 4 * 4 + (i & 1) * 2 + half
                              : (i / 4 * 2 + half) * 4 + i % 4;
  }
  return pattern;
}

}  // namespace

void transpose(Builder& k, std::vector<Vec>& rows, int columns) {
  std::vector<std::optional<Vec>> square(rows.begin(), rows.end());
  square.resize(k.lanes());
  for (int distance = 1; distance < k.lanes(); distance *= 2) {
    for (int i = 0; i < k.lanes(); ++i) {
      const std::optional<Vec> a = square[i];
      // Row i goes on to feed the outputs that agree with it in the bits done so far.
      if ((i & distance) != 0 || !a || i % distance >= columns) continue;
      const Vec b = square[i + distance].value_or(*a);
      square[i] = k.shuffle(*a, b, transposition_pattern(k.lanes(), distance, 0));
      if (i % distance + distance >= columns) continue;
      square[i + distance] = k.shuffle(*a, b, transposition_pattern(k.lanes(), distance, 1));
    }
  }
  rows.resize(columns);
  for (int i = 0; i < columns; ++i) rows[i] = square[i].value_or(Vec{});
}

void transpose_dense(Builder& k, std::vector<Vec>& vectors, int columns) {
  const int lanes = k.lanes();
  const int count = static_cast<int>(vectors.size());
  const int rows = count * lanes / columns;
  std::vector<Vec> results(count, vectors[0]);
  for (int result = 0; result < count; ++result) {
    for (int next = 1; next < count; ++next) {
      Lanes pattern{};
      for (int i = 0; i < lanes; ++i) {
        const int to = result * lanes + i;
        const int from = to % rows * columns + to / rows;
        pattern[i] = from / lanes == next ? lanes + from % lanes : next == 1 ? from % lanes : i;
      }
      results[result] = k.shuffle(results[result], vectors[next], pattern);
    }
  }
  vectors = results;
}

}  // namespace tilefold::impl
