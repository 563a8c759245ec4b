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

Vec measured(const Reduction& reduction, Vec value, const Vecs& earlier) {
  return reduction.measure ? reduction.measure(value, earlier) : value;
}

// Gives the bytes to one of the statistics or totals of a round, a segment or a strand.
int64_t bytes_to_slot(int64_t owner, int64_t slot, int64_t pitch) {
  return (owner * kMostReductions + slot) * pitch * kFloatBytes;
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
    if (spec.scales) scales_ = open(offsetof(ScanArguments, scales), {.column = 1});
    if (spec.shifts) shifts_ = open(offsetof(ScanArguments, shifts), {.column = 1});
    if (spec.reduces != nullptr) reductions_ = spec.reduces->reductions;
  }

  ScanKernel write() {
    if (spec_.reduces != nullptr && spec_.reduces->takes_first_values()) {
      write_first_values();
    } else {
      is_along() ? write_along_rows() : write_across_rows();
    }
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

  bool is_along() const { return spec_.lane_axis == LaneAxis::columns; }

  Address slot(const Cursor& cursor, int64_t owner, size_t index) const {
    return cursor.pointer + bytes_to_slot(owner, static_cast<int64_t>(index), spec_.pitch);
  }

  // Gives each map's statistics, as read(an address) loads them.
  std::vector<Vecs> load_statistics(const std::function<Vec(Address)>& read) const {
    std::vector<Vecs> statistics(spec_.maps.size());
    for (int64_t map = 0; map < std::ssize(statistics); ++map) {
      for (size_t i = 0; i < spec_.maps[map].reductions.size(); ++i) {
        statistics[map].push_back(read(slot(statistics_, map, i)));
      }
    }
    return statistics;
  }

  Vec scaled_and_shifted(Vec value, int64_t column, int count) {
    const auto read = [&](const Cursor& cursor) {
      return is_along() ? k_.load(cursor.at(column), count) : k_.broadcast(cursor.at(column));
    };
    if (spec_.scales && spec_.shifts) return fma(value, read(scales_), read(shifts_));
    if (spec_.scales) return value * read(scales_);
    return spec_.shifts ? value + read(shifts_) : value;
  }

  // Maps and stores vectors that are `spacing` columns apart, with counts[i] lanes in each. It
  // gives their fold for each reduction.
  Vecs step(const std::vector<int>& counts, int64_t spacing, const std::vector<Vecs>& statistics) {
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
        if (spec_.maps[map].map) values[i] = spec_.maps[map].map(values[i], statistics[map]);
      }
    });
    for (int i = 0; i < vectors; ++i) {
      values[i] = scaled_and_shifted(values[i], i * spacing, counts[i]);
      if (spec_.to) k_.store(to_.at(i * spacing), values[i], counts[i], to_.grid.type);
    }
    const Vecs earlier = statistics.empty() ? Vecs{} : statistics.back();
    Vecs folds;
    for (const Reduction& reduction : reductions_) {
      Vecs terms = values;
      for (Vec& term : terms) term = measured(reduction, term, earlier);
      if (is_along() && counts.back() < k_.lanes()) {
        terms.back() = with_neutral_lanes_from(counts.back(), reduction.fold, terms.back());
      }
      folds.push_back(fold_in_pairs(reduction.fold, terms));
    }
    return folds;
  }

  void write_first_values() {
    const auto take = [&](int rows) {
      const Vec value = k_.load(from_.at(0), rows, from_.grid.type);
      for (size_t i = 0; i < reductions_.size(); ++i) {
        k_.store(slot(totals_, 0, i), measured(reductions_[i], value, {}), rows);
      }
      advance(rows, 0);
    };
    is_along() ? k_.repeat(spec_.rows, [&] { take(1); }) : k_.for_each_vector(spec_.rows, take);
  }

  // Each lane is a strand.
  void write_along_rows() {
    const int lanes = k_.lanes();
    const int64_t step_columns = int64_t{kStepVectors} * lanes;
    const int64_t rest = spec_.columns % step_columns;
    k_.repeat(spec_.rows, [&] {
      const auto statistics = load_statistics([&](Address at) { return k_.broadcast(at); });
      Vecs totals(reductions_.size());
      for (size_t i = 0; i < totals.size(); ++i) totals[i] = k_.variable(neutral(fold(i)));
      const auto take = [&](int64_t columns) {
        std::vector<int> counts(ceil_div(columns, lanes), lanes);
        if (columns % lanes != 0) counts.back() = static_cast<int>(columns % lanes);
        const Vecs folds = step(counts, lanes, statistics);
        for (size_t i = 0; i < totals.size(); ++i) {
          k_.move_into(totals[i], fold_two(fold(i), totals[i], folds[i]));
        }
      };
      k_.repeat(spec_.columns / step_columns, [&] {
        take(step_columns);
        advance(0, step_columns);
      });
      if (rest > 0) take(rest);
      for (size_t i = 0; i < totals.size(); ++i) {
        k_.store(slot(totals_, 0, i), fold_lanes(k_, fold(i), totals[i]), 1);
      }
      advance(1, rest - spec_.columns);
    });
  }

  // The innermost loop is over the rows, so that each column is read in one run. The strands'
  // totals therefore stay in memory.
  void write_across_rows() {
    const int strands = spec_.reduces != nullptr ? spec_.strands : 1;
    const int64_t strand_bytes = strands > 1 ? bytes_to_slot(1, 0, spec_.pitch) : 0;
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
      for (size_t i = 0; i < reductions_.size(); ++i) {
        Vecs totals(std::min<int64_t>(strands, spec_.columns));
        for (int64_t j = 0; j < std::ssize(totals); ++j) {
          totals[j] = k_.load(slot(strand, j, i), count);
        }
        k_.store(slot(totals_, 0, i), fold_in_pairs(fold(i), totals), count);
      }
      for (const Cursor& cursor : {strand, totals_}) k_.advance(cursor.pointer, k_.vector_bytes());
    });
  }

  void step_through_rows(int64_t vectors, int64_t spacing, const Cursor& total, bool is_first) {
    k_.for_each_vector(spec_.rows, [&](int count) {
      const auto statistics = load_statistics([&](Address at) { return k_.load(at, count); });
      Vecs folds = step(std::vector(vectors, count), spacing, statistics);
      for (size_t i = 0; i < folds.size(); ++i) {
        if (!is_first) folds[i] = fold_two(fold(i), k_.load(slot(total, 0, i), count), folds[i]);
        k_.store(slot(total, 0, i), folds[i], count);
      }
      advance(count, 0);
    });
    advance(-spec_.rows, 0);
  }

  Fold fold(size_t reduction) const { return reductions_[reduction].fold; }

  Builder k_;
  const ScanSpec& spec_;
  std::span<const Reduction> reductions_;
  std::vector<Cursor> cursors_;  // All of them, which move together.
  Cursor from_;
  Cursor to_;
  std::vector<Cursor> prefetched_;
  Cursor statistics_;
  Cursor totals_;
  Cursor scales_;
  Cursor shifts_;
};

}  // namespace

ScanKernel generate_scan(const Target& target, const ScanSpec& spec) {
  return ScanWriter(target, spec).write();
}

StatisticKernel generate_statistic(const Target& target, std::span<const Round> rounds,
                                   int64_t rows, int64_t segments, int64_t pitch) {
  const Round& round = rounds.back();
  Builder k(target);
  const Int totals = k.argument(offsetof(StatisticArguments, totals));
  const Int statistics = k.argument(offsetof(StatisticArguments, statistics));
  const Address total = k.reserve_local(k.vector_bytes());
  const Address excess = k.reserve_local(k.vector_bytes());
  const auto fold_segments = [&](Fold fold, Address first, int count) {
    if (segments == 1 || fold == Fold::first) return k.load(first, count);
    k.store(total, k.variable(neutral(fold)));
    k.store(excess, k.variable(0.F));
    const Int segment = k.pointer(first);
    k.repeat(segments, [&] {
      const Vec next = k.load(segment + 0, count);
      if (fold == Fold::sum) {
        add_compensated(k, total, excess, next);
      } else {
        k.store(total, fold_two(fold, k.load(total), next));
      }
      k.advance(segment, bytes_to_slot(1, 0, pitch));
    });
    return k.load(total);
  };
  k.for_each_vector(rows, [&](int count) {
    Vecs values(round.reductions.size());
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      values[i] =
          fold_segments(round.reductions[i].fold, totals + bytes_to_slot(0, i, pitch), count);
    }
    Vecs earlier(rounds.size() > 1 ? rounds[rounds.size() - 2].reductions.size() : 0);
    for (int64_t i = 0; i < std::ssize(earlier); ++i) {
      earlier[i] = k.load(statistics + bytes_to_slot(-1, i, pitch), count);
    }
    if (round.statistics) values = round.statistics(values, earlier);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      k.store(statistics + bytes_to_slot(0, i, pitch), values[i], count);
    }
    for (const Int pointer : {totals, statistics}) k.advance(pointer, k.vector_bytes());
  });
  return StatisticKernel(k);
}

}  // namespace tilefold::impl::reduce_map
