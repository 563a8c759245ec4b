#include "kernels/gemm.hpp"

#include "base/arithmetic.hpp"

namespace tilefold::impl {
namespace {

using jit::Address;
using jit::Builder;
using jit::Int;
using jit::Vec;

// Weights come from L2 faster than the hardware prefetches them, unless they are so few as to stay
// in L1. Asking for them this far ahead is worth 8% on Skylake.
constexpr int64_t kWeightLookaheadBytes = 1024;

// K steps in one turn of the inner loop. A short depth, like a first layer's 9, has no loop.
int64_t unrolled_steps(const Gemm& gemm) {
  return gemm.depth < (gemm.tap_stride ? 17 : 12) ? gemm.depth : 4;
}

class GemmWriter {
 public:
  GemmWriter(Builder& k, const Gemm& gemm, const PrefetchPaces& fastest, const Epilogue& epilogue)
      : k_(k),
        gemm_(gemm),
        epilogue_(epilogue),
        vectors_(ceil_div(gemm.channels, k.lanes())),
        weight_bytes_(gemm.weight_stride ? *gemm.weight_stride * kFloatBytes : row_bytes()),
        streams_(k, fastest) {}

  void write() {
    for_each_tile(k_, gemm_.columns, gemm_tile_pixels(k_.target(), gemm_.channels),
                  [&](int columns) { tile(columns); });
  }

 private:
  void tile(int columns) {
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
    multiply(sums, columns);
    const auto finish = [&] { finish_tile(k_, epilogue_, shape, place, sums); };
    if (gemm_.ending == Ending::partial) {
      if_resumed([&] { resume(sums, true); });
      suspend(sums);
    } else if (gemm_.ending == Ending::as_told) {
      k_.if_zero(
          k_.argument(offsetof(ReduceArguments, finish)), [&] { suspend(sums); }, finish);
    } else {
      finish();
    }
    k_.advance(column_, columns);
  }

  void multiply(const std::vector<Vec>& sums, int columns) {
    const Int input =
        at_column(offsetof(ReduceArguments, input), gemm_.column_stride * kFloatBytes);
    const auto add_tap = [&](Int a, Int b) {
      const int64_t unrolled = unrolled_steps(gemm_);
      const int64_t input_bytes = gemm_.depth_stride * kFloatBytes;
      const auto step_at = [&](int64_t i) {
        const std::vector<Address> pixels = pixels_at(a + i * input_bytes, columns);
        k_.accumulate_tile(sums, pixels, b + i * weight_bytes_, gemm_.product);
        prefetch_weights(b + i * weight_bytes_);
        prefetch_input(pixels.back(), i);
      };
      k_.repeat(gemm_.depth / unrolled, [&] {
        for (int64_t i = 0; i < unrolled; ++i) {
          step_at(i);
          streams_.fetch(i, unrolled);
        }
        k_.advance(a, unrolled * input_bytes);
        k_.advance(b, unrolled * weight_bytes_);
        streams_.advance();
      });
      for (int64_t i = 0; i < gemm_.depth % unrolled; ++i) step_at(i);
    };
    for_each_tap(k_, input, {}, add_tap, gemm_.has_scattered_taps ? gemm_.depth * row_bytes() : 0);
  }

  std::vector<Address> pixels_at(Address first, int columns) const {
    std::vector<Address> pixels;
    pixels.reserve(size_t{1} * gemm_.rows * columns);
    for (int row = 0; row < gemm_.rows; ++row) {
      for (int column = 0; column < columns; ++column) {
        pixels.push_back(first +
                         (row * gemm_.row_stride + column * gemm_.column_stride) * kFloatBytes);
      }
    }
    return pixels;
  }

  void prefetch_weights(Address row) {
    const int64_t ahead = ceil_div(kWeightLookaheadBytes, row_bytes()) * weight_bytes_;
    for (int64_t line = 0; !gemm_.weights_stay_in_l1 && line < row_bytes(); line += kLineBytes) {
      k_.prefetch_l1(row + (ahead + line));
    }
  }

  // Where each K step has a cache line of its own. They may all share one set, so not far ahead.
  void prefetch_input(Address pixel, int64_t step) {
    constexpr int64_t kStepsAhead = 4;
    if (std::abs(gemm_.depth_stride) < kLineFloats) return;
    int64_t ahead = kStepsAhead * gemm_.depth_stride;
    if (gemm_.tap_stride && step + kStepsAhead >= gemm_.depth) {
      ahead += *gemm_.tap_stride - gemm_.depth * gemm_.depth_stride;
    }
    k_.prefetch_l1(pixel + ahead * kFloatBytes);
  }

  void if_resumed(const Builder::Body& body) {
    k_.if_zero(
        k_.argument(offsetof(ReduceArguments, resume)), [] {}, body);
  }

  void resume(const std::vector<Vec>& sums, bool adds) {
    const Int partial = at_column(offsetof(ReduceArguments, partial), row_bytes());
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      const Vec earlier = k_.load(partial + i * k_.vector_bytes());
      if (adds) {
        k_.accumulate(sums[i], earlier, k_.constant(1));
      } else {
        k_.assign(sums[i], earlier);
      }
    }
  }

  void suspend(const std::vector<Vec>& sums) {
    const Int partial = at_column(offsetof(ReduceArguments, partial), row_bytes());
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      k_.store(partial + i * k_.vector_bytes(), sums[i]);
    }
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
  int64_t weight_bytes_;  // Of one K step.

  Int column_ = k_.integer(0);
  PrefetchStreams streams_;
};

}  // namespace

int gemm_tile_pixels(const Target& target, int64_t channels) {
  // More pixels than this only make more streams of input for the cache to follow.
  constexpr int64_t kMostPixels = 14;
  const int64_t vectors = ceil_div(channels, target.lanes);
  return static_cast<int>(std::min(kMostPixels, (target.registers - kEpilogueRegisters) / vectors));
}

int64_t gemm_prefetch_steps(const Target& target, const Gemm& gemm) {
  return ceil_div(gemm.columns, gemm_tile_pixels(target, gemm.channels)) *
         (gemm.depth / unrolled_steps(gemm));
}

ReduceKernel generate_gemm(const Target& target, const Gemm& gemm, const PrefetchPaces& fastest,
                           const Epilogue& epilogue) {
  Builder k(target);
  GemmWriter(k, gemm, fastest, epilogue).write();
  return ReduceKernel(k);
}

}  // namespace tilefold::impl
