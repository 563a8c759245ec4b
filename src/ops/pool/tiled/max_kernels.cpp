#include "ops/pool/tiled/max_kernels.hpp"

namespace tilefold::impl::pool {
namespace {

// One vector of a tile's channels in some tensor.
struct TileVector {
  jit::Int pointer;
  const Strides& strides;
  int lanes = 0;

  jit::Address at(int64_t row, int64_t column) const {
    return pointer + strides.offset({0, 0, row, column}, 0) * size_of(strides.type);
  }
  jit::Vec load(jit::Builder& k, int64_t row, int64_t column) const {
    return k.load(at(row, column), lanes, strides.type);
  }
};

// Records a loop over the channels, which moves these tensors' pointers.
void for_each_channel_vector(jit::Builder& k, int64_t channels,
                             std::initializer_list<TileVector*> tensors,
                             const jit::Builder::Body& body) {
  k.for_each_vector(channels, [&](int lanes) {
    for (TileVector* tensor : tensors) tensor->lanes = lanes;
    body();
    for (const TileVector* tensor : tensors) {
      k.advance(tensor->pointer, lanes * size_of(tensor->strides.type));
    }
  });
}

// Finds the winners of a column of windows. The search for the last NaN costs more than all the
// rest, so it is made only if the sum of the inputs is not finite.
class WinnerWriter {
 public:
  WinnerWriter(jit::Builder& k, const ImageTiles& windows, const TileForm& rows,
               const TileForm& columns, const TileVector& input, const TileVector& notes)
      : k_(k), windows_(windows), rows_(rows), columns_(columns), input_(input), notes_(notes) {}

  void write() {
    total_ = k_.variable(0.F);
    search();
    const jit::Int is_unusual = k_.non_finite(*total_);
    total_.reset();
    k_.if_zero(is_unusual, {}, [&] { search(); });
  }

 private:
  struct Leader {
    jit::Vec value;
    jit::Vec tap;
  };

  void search() {
    std::vector<std::optional<Leader>> leaders(rows_.outputs);
    for (int64_t row = rows_.inputs.begin; row < rows_.inputs.end; ++row) {
      const std::vector<TileForm::Term> readers = rows_.readers_of(row);
      if (readers.empty()) continue;
      const Leader best = best_of(row);
      for (const TileForm::Term& reader : readers) {
        const auto taps_above = static_cast<uint32_t>(reader.tap * windows_.columns().axis().taps);
        std::optional<Leader>& leader = leaders[reader.output];
        challenge(leader, {best.value, taps_above == 0 ? best.tap : bit_add(best.tap, taps_above)});
        if (reader.tap + 1 == windows_.rows().axis().taps || row + 1 == rows_.inputs.end) {
          k_.store(notes_.at(reader.output, 0), leader->tap, notes_.lanes);
        }
      }
    }
  }

  Leader best_of(int64_t row) {
    std::optional<Leader> best;
    std::optional<jit::Vec> sum;
    for (const TileForm::Term& term : columns_.terms) {
      const jit::Vec value = input_.load(k_, row, term.input);
      if (total_) sum = sum ? *sum + value : value;
      challenge(best, {value, k_.constant_bits(static_cast<uint32_t>(term.tap))});
    }
    if (total_) k_.move_into(*total_, *total_ + *sum);
    if (!best->tap.source.is_value()) best->tap = k_.variable(best->tap);
    return *best;
  }

  // A challenger must be greater, or NaN. It leaves the challenger as it is, for other windows.
  void challenge(std::optional<Leader>& leader, const Leader& next) {
    if (total_ && leader) {
      const jit::Vec tap = select_less(leader->value, next.value, next.tap, leader->tap);
      leader = {max(next.value, leader->value), tap};
    } else if (total_) {
      leader = next;
    } else if (leader) {
      k_.raise_tagged(leader->value, next.value, leader->tap, next.tap);
    } else {
      leader = {k_.variable(next.value), k_.variable(next.tap)};
    }
  }

  jit::Builder& k_;
  const ImageTiles& windows_;
  const TileForm& rows_;
  const TileForm& columns_;
  const TileVector& input_;
  const TileVector& notes_;
  std::optional<jit::Vec> total_;  // Only the quick search has it.
};

// The windows are added in row-major order. Their taps are the tiles' in reverse.
void gather_tile(jit::Builder& k, const Problem& problem, const TileForm& rows,
                 const TileForm& columns, const TileVector& gradient, const TileVector& notes,
                 const TileVector& result) {
  const int64_t row_taps = problem.axes[kWidth].taps;
  const int64_t last_tap = problem.axes[kHeight].taps * row_taps - 1;
  std::vector<jit::Vec> sums(rows.outputs * columns.outputs);
  for (jit::Vec& sum : sums) sum = k.variable(0.F);
  for (int64_t row = rows.inputs.begin; row < rows.inputs.end; ++row) {
    for (int64_t column = columns.inputs.begin; column < columns.inputs.end; ++column) {
      const jit::Vec term = gradient.load(k, row, column);
      const jit::Vec winner = notes.load(k, row, column);
      for (const TileForm::Term& down : rows.readers_of(row)) {
        for (const TileForm::Term& across : columns.readers_of(column)) {
          const auto tap = static_cast<uint32_t>(last_tap - down.tap * row_taps - across.tap);
          k.add_if_same(sums[down.output * columns.outputs + across.output], winner,
                        k.constant_bits(tap), term);
        }
      }
    }
  }
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    k.store(result.at(i / columns.outputs, i % columns.outputs), sums[i], result.lanes,
            result.strides.type);
  }
}

}  // namespace

TileKernel generate_winners(const Problem& problem, const ImageTiles& windows, const Strides& notes,
                            int64_t channels, const Target& target) {
  jit::Builder k(target);
  windows.for_each(k, [&](const ImageTiles::Run& rows, const ImageTiles::Run& columns) {
    if (rows.form.terms.empty() || columns.form.terms.empty()) return;
    TileVector from{windows.input(k, offsetof(TileArguments, input), problem.input), problem.input};
    TileVector to{windows.output(k, k.argument(offsetof(TileArguments, factors)), notes), notes};
    for_each_channel_vector(k, channels, {&from, &to}, [&] {
      WinnerWriter(k, windows, rows.form, columns.form, from, to).write();
    });
  });
  return TileKernel(k);
}

TileKernel generate_gather(const Problem& problem, const ImageTiles& inputs, const Strides& notes,
                           int64_t channels, const Target& target) {
  jit::Builder k(target);
  const Strides& gradient = problem.grad_output.value();
  const Strides& result = problem.tensors[0];
  inputs.for_each(k, [&](const ImageTiles::Run& rows, const ImageTiles::Run& columns) {
    TileVector from{inputs.input(k, offsetof(TileArguments, input), gradient), gradient};
    TileVector winners{inputs.input(k, offsetof(TileArguments, factors), notes), notes};
    const jit::Int first = k.load_int(k.argument(offsetof(TileArguments, tensors)) + 0);
    TileVector to{inputs.output(k, first, result), result};
    for_each_channel_vector(k, channels, {&from, &winners, &to}, [&] {
      gather_tile(k, problem, rows.form, columns.form, from, winners, to);
    });
  });
  return TileKernel(k);
}

}  // namespace tilefold::impl::pool
