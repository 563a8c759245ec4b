#include "kernels/reduce/gemm.hpp"

#include "base/arithmetic.hpp"
#include "kernels/reduce/gemm_steps.hpp"

namespace tilefold::impl {
namespace {

using jit::Address;
using jit::Builder;
using jit::Int;
using jit::Vec;

// Weights come from L2 faster than the hardware prefetches them, unless they are so few as to stay
// in L1. Asking for them this far ahead is worth 8% on Skylake.
constexpr int64_t kWeightLookaheadBytes = 1024;

// Gives the K steps in one turn of the inner loop. A short depth, like a first layer's 9, has no
// loop. A target whose rows take few loads has longer turns, or the loop's own work would show.
int64_t unrolled_steps(const Target& target, const Gemm& gemm, int64_t depth) {
  constexpr int64_t kLongTurn = 16;
  if (target.multiplies_lanes && gemm.depth_stride == 1) return std::min(depth, kLongTurn);
  return depth < (gemm.entry_stride ? 17 : 12) ? depth : 4;
}

// Taps whose inputs and weights follow each other are as good as one with more inputs: 3 channels
// become 9 or 21.
bool joins_taps(const Target& target, const Gemm& gemm) {
  return gemm.tap_stride == gemm.depth &&
         gemm.weight_tap_stride == gemm.depth * round_up(gemm.channels, target.lanes);
}

// Adjacent columns, as in a weight gradient, are one stream however many they are.
int64_t tile_columns(const Cpu& cpu, const Gemm& gemm) {
  // Two small tiles would make as many loads as one that rereads, and fetch the weights twice.
  const int64_t sums = gemm.rows * gemm.columns * ceil_div(gemm.channels, cpu.target.lanes);
  if (cpu.tuning.avoids_rereading && gemm.columns == gemm_most_columns(cpu, gemm.channels) + 1 &&
      sums + kEpilogueRegisters <= cpu.target.registers) {
    return gemm.columns;
  }
  return gemm.column_stride == 1 ? gemm_most_columns(cpu, gemm.channels)
                                 : gemm_tile_pixels(cpu, gemm.channels);
}

class GemmWriter {
 public:
  GemmWriter(Builder& k, const Gemm& gemm, const PrefetchPaces& fastest, const Epilogue& epilogue)
      : k_(k),
        gemm_(gemm),
        epilogue_(epilogue),
        vectors_(ceil_div(gemm.channels, k.lanes())),
        weight_bytes_(gemm.weight_stride ? *gemm.weight_stride * kFloatBytes : row_bytes()),
        streams_(k, fastest, gemm.prefetched_apart) {}

  void write(int64_t most_columns) {
    for_each_tile(k_, gemm_.columns, most_columns, gemm_.taps,
                  [&](Range outputs) { tile(outputs); });
  }

 private:
  // The columns of a tile for which some taps are inside.
  struct Part {
    const std::vector<Vec>& sums;  // They are those of the whole tile.
    Range columns;
    Int input;
    Int weights;
  };

  void tile(Range outputs) {
    const auto columns = static_cast<int>(outputs.size());
    const TileShape shape{gemm_.rows, columns, gemm_.channels};
    const TilePlace place{.tensors_field = offsetof(ReduceArguments, tensors), .column = column_};

    std::vector<Vec> sums(vectors_ * gemm_.rows * columns);
    if (gemm_.has_start) {
      const Int start = k_.argument(offsetof(ReduceArguments, start));
      for (int64_t i = 0; i < std::ssize(sums); ++i) {
        sums[i] = k_.load(start + i % vectors_ * k_.vector_bytes());
      }
    } else {
      for (Vec& sum : sums) sum = k_.variable(0.F);
    }
    if (gemm_.ending == Ending::as_told) if_resumed([&] { resume(sums, false); });
    if (gemm_.taps.has_any_inside(outputs)) multiply(sums, outputs);
    const auto finish = [&] {
      if (gemm_.extras) add_extras(sums, columns, *gemm_.extras);
      finish_tile(k_, epilogue_, shape, place, sums);
    };
    if (gemm_.ending == Ending::partial) {
      if_resumed([&] { resume(sums, true); });
      for (const Vec sum : sums) {
        if (gemm_.unsigns_zeros) k_.move_into(sum, sum + 0.F);
      }
      suspend(sums);
    } else if (gemm_.ending == Ending::as_told) {
      k_.if_zero(
          k_.argument(offsetof(ReduceArguments, finish)), [&] { suspend(sums); }, finish);
    } else {
      finish();
    }
    k_.advance(column_, columns);
  }

  void multiply(const std::vector<Vec>& sums, Range tile) {
    const Int input =
        at_column(offsetof(ReduceArguments, input), gemm_.column_stride * kFloatBytes);
    const TapRow& row = gemm_.taps;
    const auto add_entry = [&](Int a, Int b) {
      for (int64_t first = 0, end = 0; first < row.count; first = end) {
        const Range columns = row.outputs_inside(tile, first);
        while (end < row.count && row.outputs_inside(tile, end) == columns) ++end;
        add_taps({sums, columns, a, b}, end - first, end == row.count);
      }
    };
    for_each_tap(k_, input, {}, add_entry);
  }

  void add_extras(const std::vector<Vec>& sums, int64_t columns, const Gemm::Extras& extras) {
    const Int list = k_.argument(offsetof(ReduceArguments, weights));
    const Int weights = k_.pointer(list + extras.rows * weight_bytes_);
    k_.advance(list, extras.list * weight_bytes_);
    k_.repeat(k_.load_int(list + 0), [&] {
      k_.advance(list, sizeof(int64_t));
      const Int input =
          at_column(offsetof(ReduceArguments, input), gemm_.column_stride * kFloatBytes);
      k_.advance(input, k_.load_int(list + 0));
      accumulate_tile(k_, {sums, pixels_at(input + 0, {sums, {0, columns}, input, weights}),
                           weights + 0, gemm_.product});
      k_.advance(weights, weight_bytes_);
    });
  }

  // It moves the pointers past these taps, unless they are the entry's last.
  void add_taps(const Part& part, int64_t count, bool are_last) {
    const bool at_once = count == 1 || part.columns.size() == 0 || joins_taps(k_.target(), gemm_);
    const int64_t taps = at_once ? count : 1;
    k_.repeat(count / taps, [&] {
      const int64_t passed = part.columns.size() == 0 ? 0 : add_steps(part, taps * gemm_.depth);
      if (at_once && are_last) return;
      k_.advance(part.input, (taps * gemm_.tap_stride - passed * gemm_.depth_stride) * kFloatBytes);
      k_.advance(part.weights,
                 taps * gemm_.weight_tap_stride * kFloatBytes - passed * weight_bytes_);
    });
  }

  // Gives the number of steps by which it has moved the pointers.
  int64_t add_steps(const Part& part, int64_t depth) {
    const int64_t unrolled = unrolled_steps(k_.target(), gemm_, depth);
    const int64_t input_bytes = gemm_.depth_stride * kFloatBytes;
    const int at_once = gemm_.depth_stride == 1 ? most_gemm_steps(k_.target()) : 1;
    const auto step_at = [&](int64_t i, int64_t end) {
      const Address first = part.input + i * input_bytes;
      if (i % at_once == 0) {
        accumulate_tile(k_, {part.sums, pixels_at(first, part), part.weights + i * weight_bytes_,
                             gemm_.product, lanes_of(vectors_ - 1, gemm_.weight_stride),
                             static_cast<int>(std::min<int64_t>(at_once, end - i)), weight_bytes_});
      }
      prefetch_weights(part.weights + i * weight_bytes_);
      prefetch_input(pixel_at(first, gemm_.rows - 1, part.columns.end - 1), i);
    };
    k_.repeat(depth / unrolled, [&] {
      for (int64_t i = 0; i < unrolled; ++i) {
        step_at(i, unrolled);
        streams_.fetch(i, unrolled);
      }
      k_.advance(part.input, unrolled * input_bytes);
      k_.advance(part.weights, unrolled * weight_bytes_);
      streams_.advance();
    });
    for (int64_t i = 0; i < depth % unrolled; ++i) step_at(i, depth % unrolled);
    return depth - depth % unrolled;
  }

  Address pixel_at(Address first, int64_t row, int64_t column) const {
    return first + (row * gemm_.row_stride + column * gemm_.column_stride) * kFloatBytes;
  }

  std::vector<std::optional<Address>> pixels_at(Address first, const Part& part) const {
    const int64_t in_row = std::ssize(part.sums) / vectors_ / gemm_.rows;
    std::vector<std::optional<Address>> pixels(gemm_.rows * in_row);
    for (int row = 0; row < gemm_.rows; ++row) {
      for (int64_t column = part.columns.begin; column < part.columns.end; ++column) {
        pixels[row * in_row + column] = pixel_at(first, row, column);
      }
    }
    return pixels;
  }

  // Gives the lanes to touch of a vector of channels, in an array that has this stride or is dense.
  int lanes_of(int64_t vector, const std::optional<int64_t>& stride) const {
    return stride ? int(nth_block(gemm_.channels, k_.lanes(), vector).size()) : k_.lanes();
  }

  void prefetch_weights(Address row) {
    const int64_t ahead = ceil_div(kWeightLookaheadBytes, row_bytes()) * weight_bytes_;
    for (int64_t line = 0; !gemm_.weights_stay_in_l1 && line < row_bytes(); line += kLineBytes) {
      k_.prefetch_l1(row + (ahead + line));
    }
  }

  // Prefetches the input where each K step has a cache line of its own. They may all share one set,
  // so not far ahead.
  void prefetch_input(Address pixel, int64_t step) {
    constexpr int64_t kStepsAhead = 4;
    if (std::abs(gemm_.depth_stride) < kLineFloats) return;
    int64_t ahead = kStepsAhead * gemm_.depth_stride;
    if (gemm_.entry_stride && step + kStepsAhead >= gemm_.depth) {
      ahead += *gemm_.entry_stride - gemm_.depth * gemm_.depth_stride;
    }
    k_.prefetch_l1(pixel + ahead * kFloatBytes);
  }

  void if_resumed(const Builder::Body& body) {
    k_.if_zero(
        k_.argument(offsetof(ReduceArguments, resume)), [] {}, body);
  }

  // Calls visit(sum, its place among the partial sums, its lanes).
  template <class Visit>
  void for_each_partial(const std::vector<Vec>& sums, const Visit& visit) {
    const int64_t pixel_bytes =
        gemm_.partial_stride ? *gemm_.partial_stride * kFloatBytes : row_bytes();
    const Int partial = at_column(offsetof(ReduceArguments, partial), pixel_bytes);
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      visit(sums[i], partial + (i / vectors_ * pixel_bytes + i % vectors_ * k_.vector_bytes()),
            lanes_of(i % vectors_, gemm_.partial_stride));
    }
  }

  void resume(const std::vector<Vec>& sums, bool adds) {
    for_each_partial(sums, [&](Vec sum, Address place, int lanes) {
      const Vec earlier = k_.load(place, lanes);
      adds ? k_.accumulate(sum, earlier, k_.constant(1)) : k_.assign(sum, earlier);
    });
  }

  void suspend(const std::vector<Vec>& sums) {
    for_each_partial(sums, [&](Vec sum, Address place, int lanes) { k_.store(place, sum, lanes); });
  }

  Int at_column(size_t field, int64_t column_bytes) {
    const Int pointer = k_.argument(field);
    k_.advance(pointer, k_.scaled(column_, column_bytes));
    return pointer;
  }

  int64_t row_bytes() const { return vectors_ * k_.vector_bytes(); }

  Builder& k_;
  const Gemm& gemm_;
  const Epilogue& epilogue_;
  int64_t vectors_;
  int64_t weight_bytes_;  // The weights' bytes for one K step.

  Int column_ = k_.integer(0);
  PrefetchStreams streams_;
};

}  // namespace

int64_t gemm_most_columns(const Cpu& cpu, int64_t channels) {
  const int64_t vectors = ceil_div(channels, cpu.target.lanes);
  const int64_t operands = cpu.tuning.avoids_rereading ? vectors + 1 : 0;
  return (cpu.target.registers - std::max<int64_t>(kEpilogueRegisters, operands)) / vectors;
}

int gemm_tile_pixels(const Cpu& cpu, int64_t channels) {
  // More pixels than this only make more streams of input for the cache to follow.
  constexpr int64_t kMostPixels = 14;
  const int64_t most = cpu.target.multiplies_lanes
                           ? most_rows_for_steps(cpu.target, ceil_div(channels, cpu.target.lanes))
                           : kMostPixels;
  return static_cast<int>(std::min({kMostPixels, most, gemm_most_columns(cpu, channels)}));
}

int64_t gemm_prefetch_steps(const Cpu& cpu, const Gemm& gemm) {
  const int64_t joined = joins_taps(cpu.target, gemm) ? gemm.taps.count : 1;
  const int64_t depth = joined * gemm.depth;
  return ceil_div(gemm.columns, tile_columns(cpu, gemm)) * (gemm.taps.count / joined) *
         (depth / unrolled_steps(cpu.target, gemm, depth));
}

ReduceKernel generate_gemm(const Cpu& cpu, Gemm gemm, const PrefetchPaces& fastest,
                           const Epilogue& epilogue) {
  Builder k(cpu.target);
  gemm.weights_stay_in_l1 |= cpu.tuning.follows_weights;
  GemmWriter(k, gemm, fastest, epilogue).write(tile_columns(cpu, gemm));
  return ReduceKernel(k);
}

}  // namespace tilefold::impl
