#include "ops/core/reduce_map/kernels.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <vector>

#include "kernels/common/compensated_sum.hpp"

namespace tilefold::impl::reduce_map {
namespace {

using jit::Address;
using jit::Builder;
using jit::Int;
using jit::Vec;

// A step takes this many values of each strand, and the CPU overlaps their arithmetic.
constexpr int kStepVectors = 4;

// Folding with this changes nothing, not even the sign of a zero.
float neutral(Fold fold) {
  return fold == Fold::sum ? -0.F : -std::numeric_limits<float>::infinity();
}

Vec fold_two(Fold fold, Vec a, Vec b) { return fold == Fold::sum ? a + b : max(a, b); }

Vec fold_in_pairs(Fold fold, std::vector<Vec> values) {
  for (size_t distance = 1; distance < values.size(); distance *= 2) {
    for (size_t i = 0; i + distance < values.size(); i += 2 * distance) {
      values[i] = fold_two(fold, values[i], values[i + distance]);
    }
  }
  return values[0];
}

// The first lane of the result is what fold_in_pairs would make of the lanes.
Vec fold_lanes(Builder& k, Fold fold, Vec value) {
  for (int distance = 1; distance < k.lanes(); distance *= 2) {
    jit::Lanes pattern{};
    for (int i = 0; i < k.lanes(); ++i) pattern[i] = i ^ distance;
    value = fold_two(fold, value, k.shuffle(value, value, pattern));
  }
  return value;
}

Vec with_neutral_lanes_from(int count, Fold fold, Vec value) {
  jit::Lanes filled{};
  std::fill(filled.begin() + count, filled.end(), std::bit_cast<uint32_t>(neutral(fold)));
  return bit_or(keep_lanes(value, count), value.builder->constant_lanes(filled));
}

class ScanWriter {
 public:
  ScanWriter(const Target& target, const ScanSpec& spec) : k_(target), spec_(spec) {
    from_ = open(offsetof(ScanArguments, from), spec.from);
    if (spec.to) to_ = open(offsetof(ScanArguments, to), *spec.to);
    for (size_t i = 0; i < spec.prefetched.size(); ++i) {
      if (const std::optional<Grid>& grid = spec.prefetched[i]) {
        prefetched_.push_back(open(offsetof(ScanArguments, prefetched) + i * sizeof(void*), *grid));
      }
    }
    statistics_ = open(offsetof(ScanArguments, statistics), {.row = 1});
    totals_ = open(offsetof(ScanArguments, totals), {.row = 1});
  }

  ScanKernel write() {
    spec_.lane_axis == LaneAxis::columns ? write_along_rows() : write_across_rows();
    return ScanKernel(k_);
  }

 private:
  // A pointer to the current row and column of a grid.
  struct Cursor {
    Int pointer;
    Grid grid;

    int64_t bytes(int64_t rows, int64_t columns) const {
      return (rows * grid.row + columns * grid.column) * size_of(grid.type);
    }
    Address at(int64_t column) const { return pointer + bytes(0, column); }
  };

  Cursor open(size_t field, const Grid& grid) {
    return cursors_.emplace_back(Cursor{k_.argument(field), grid});
  }

  void advance(int64_t rows, int64_t columns) {
    for (const Cursor& cursor : cursors_) k_.advance(cursor.pointer, cursor.bytes(rows, columns));
  }

  // Gives each map's statistic, as read(its address) loads it.
  std::vector<Vec> load_statistics(const std::function<Vec(Address)>& read) const {
    std::vector<Vec> statistics(spec_.maps.size());
    for (int64_t i = 0; i < std::ssize(statistics); ++i) {
      statistics[i] = read(statistics_.pointer + i * spec_.pitch * kFloatBytes);
    }
    return statistics;
  }

  // Maps and stores vectors that are `spacing` columns apart, with counts[i] lanes in each. It
  // gives what is to be folded of them.
  std::vector<Vec> step(const std::vector<int>& counts, int64_t spacing,
                        const std::vector<Vec>& statistics) {
    const int vectors = static_cast<int>(counts.size());
    for (const Cursor& cursor : prefetched_) {
      for (int i = 0; i < vectors; ++i) {
        const int64_t bytes = cursor.bytes(0, i * spacing);
        const bool shares_line =
            i > 0 && bytes / kLineBytes == cursor.bytes(0, (i - 1) * spacing) / kLineBytes;
        if (!shares_line) k_.prefetch_l2(cursor.pointer + bytes);
      }
    }
    std::vector<Vec> values(vectors);
    k_.interleave(vectors, [&](int i) {
      values[i] = k_.load(from_.at(i * spacing), counts[i], from_.grid.type);
      for (size_t map = 0; map < statistics.size(); ++map) {
        values[i] = spec_.maps[map].map(values[i], statistics[map]);
      }
    });
    for (int i = 0; i < vectors; ++i) {
      if (spec_.to) k_.store(to_.at(i * spacing), values[i], counts[i], to_.grid.type);
      if (spec_.reduces != nullptr) values[i] = spec_.reduces->measure(values[i]);
    }
    return values;
  }

  // Each lane is a strand.
  void write_along_rows() {
    const int lanes = k_.lanes();
    const int64_t step_columns = int64_t{kStepVectors} * lanes;
    const int64_t rest = spec_.columns % step_columns;
    k_.repeat(spec_.rows, [&] {
      const auto statistics = load_statistics([&](Address at) { return k_.broadcast(at); });
      const Vec total = spec_.reduces != nullptr ? k_.variable(neutral(fold())) : Vec{};
      const auto take = [&](int64_t columns) {
        std::vector<int> counts(ceil_div(columns, lanes), lanes);
        if (columns % lanes != 0) counts.back() = static_cast<int>(columns % lanes);
        std::vector<Vec> values = step(counts, lanes, statistics);
        if (spec_.reduces == nullptr) return;
        if (counts.back() < lanes) {
          values.back() = with_neutral_lanes_from(counts.back(), fold(), values.back());
        }
        k_.move_into(total, fold_two(fold(), total, fold_in_pairs(fold(), values)));
      };
      k_.repeat(spec_.columns / step_columns, [&] {
        take(step_columns);
        advance(0, step_columns);
      });
      if (rest > 0) take(rest);
      if (spec_.reduces != nullptr) k_.store(totals_.at(0), fold_lanes(k_, fold(), total), 1);
      advance(1, rest - spec_.columns);
    });
  }

  // The innermost loop is over the rows, so that each column is read in one run. The strands'
  // totals therefore stay in memory.
  void write_across_rows() {
    const int strands = spec_.reduces != nullptr ? spec_.strands : 1;
    const int64_t strand_bytes = strands > 1 ? spec_.pitch * kFloatBytes : 0;
    const Cursor strand =
        strands > 1 ? open(offsetof(ScanArguments, strand_totals), {.row = 1}) : totals_;

    // Each strand takes one step, or none if the columns do not reach it.
    const auto take = [&](int64_t columns, bool is_first) {
      const auto take_strands = [&](int64_t count, int64_t vectors) {
        k_.repeat(count, [&] {
          if (vectors > 0) step_through_rows(vectors, strands, strand, is_first);
          advance(0, 1);
          k_.advance(strand.pointer, strand_bytes);
        });
      };
      take_strands(columns % strands, columns / strands + 1);
      take_strands(strands - columns % strands, columns / strands);
      advance(0, columns - strands);
      k_.advance(strand.pointer, -strands * strand_bytes);
    };
    const int64_t step_columns = int64_t{kStepVectors} * strands;
    const int64_t first = std::min(spec_.columns, step_columns);
    take(first, true);
    k_.repeat((spec_.columns - first) / step_columns, [&] { take(step_columns, false); });
    if (const int64_t rest = (spec_.columns - first) % step_columns) take(rest, false);
    if (strands == 1) return;

    k_.for_each_vector(spec_.rows, [&](int count) {
      std::vector<Vec> totals(std::min<int64_t>(strands, spec_.columns));
      for (int64_t i = 0; i < std::ssize(totals); ++i) {
        totals[i] = k_.load(strand.pointer + i * strand_bytes, count);
      }
      k_.store(totals_.at(0), fold_in_pairs(fold(), totals), count);
      for (const Cursor& cursor : {strand, totals_}) k_.advance(cursor.pointer, k_.vector_bytes());
    });
  }

  void step_through_rows(int64_t vectors, int64_t spacing, const Cursor& total, bool is_first) {
    k_.for_each_vector(spec_.rows, [&](int count) {
      const auto statistics = load_statistics([&](Address at) { return k_.load(at, count); });
      const std::vector<Vec> values = step(std::vector(vectors, count), spacing, statistics);
      if (spec_.reduces != nullptr) {
        Vec folded = fold_in_pairs(fold(), values);
        if (!is_first) folded = fold_two(fold(), k_.load(total.at(0), count), folded);
        k_.store(total.at(0), folded, count);
      }
      advance(count, 0);
    });
    advance(-spec_.rows, 0);
  }

  Fold fold() const { return spec_.reduces->fold; }

  Builder k_;
  const ScanSpec& spec_;
  std::vector<Cursor> cursors_;  // All of them, which move together.
  Cursor from_;
  Cursor to_;
  std::vector<Cursor> prefetched_;
  Cursor statistics_;
  Cursor totals_;
};

}  // namespace

ScanKernel generate_scan(const Target& target, const ScanSpec& spec) {
  return ScanWriter(target, spec).write();
}

StatisticKernel generate_statistic(const Target& target, const Round& round, int64_t rows,
                                   int64_t segments, int64_t pitch) {
  Builder k(target);
  const Int totals = k.argument(offsetof(StatisticArguments, totals));
  const Int statistics = k.argument(offsetof(StatisticArguments, statistics));
  const Address total = k.reserve_local(k.vector_bytes());
  const Address excess = k.reserve_local(k.vector_bytes());
  const auto fold_segments = [&](int count) {
    if (segments == 1) return k.load(totals + 0, count);
    k.store(total, k.variable(neutral(round.fold)));
    k.store(excess, k.variable(0.F));
    const Int segment = k.pointer(totals + 0);
    k.repeat(segments, [&] {
      const Vec next = k.load(segment + 0, count);
      if (round.fold == Fold::sum) {
        add_compensated(k, total, excess, next);
      } else {
        k.store(total, fold_two(round.fold, k.load(total), next));
      }
      k.advance(segment, pitch * kFloatBytes);
    });
    return k.load(total);
  };
  k.for_each_vector(rows, [&](int count) {
    k.store(statistics + 0, round.statistic(fold_segments(count)), count);
    for (const Int pointer : {totals, statistics}) k.advance(pointer, k.vector_bytes());
  });
  return StatisticKernel(k);
}

}  // namespace tilefold::impl::reduce_map
