#include "kernels/reduce/matrix_gemm.hpp"

#include <stdexcept>

#include "kernels/reduce/matrix_backlog.hpp"

namespace tilefold::impl {
namespace {

using jit::Builder;
using jit::Int;
using jit::MatrixShape;

// One or two strips, which are the next `positions`.
struct MatrixTile {
  std::vector<int64_t> strips;  // Their first positions, from the call's `input`.
  Range positions;
};

// What the matrices sum at once: a tile's strips by one or two vectors.
struct MatrixPass {
  const MatrixTile* tile = nullptr;
  Range vectors;

  int sums() const { return tile != nullptr ? int(std::ssize(tile->strips) * vectors.size()) : 0; }
  int strip(int sum) const { return int(sum % std::ssize(tile->strips)); }
  int64_t vector(int sum) const { return vectors.begin + sum / std::ssize(tile->strips); }
};

// A pass leaves its sums in the matrices. The first step of the next one stores each just before it
// needs the matrix, so that no store waits for the last multiplication.
class MatrixGemmWriter {
 public:
  MatrixGemmWriter(Builder& k, const MatrixGemm& gemm, const PrefetchPaces& fastest,
                   const Epilogue& epilogue)
      : k_(k), gemm_(gemm), fastest_(fastest) {
    for (int64_t first = 0; first < vectors_; first += 2) {
      const Range vectors{first, std::min(first + 2, vectors_)};
      backlogs_.emplace_back(k, gemm, epilogue, vectors, vectors_ > 2 ? 1 : 2);
    }
    constexpr size_t kMostRepeatedPostOps = 16;
    if (epilogue.post_ops.size() <= kMostRepeatedPostOps) {
      finished_in_step_ = ceil_div(kMatrixTilePixels, gemm.usual_taps * (gemm.depth / gemm.step));
    }
  }

  void write() {
    configure();
    const MatrixTile whole{{0, strip_}, {0, kMatrixTilePixels}};
    if (whole_tiles_ > 1) {  // To share its code, the first pass too stores what it finds.
      last_ = {&whole, {(vectors_ - 1) / 2 * 2, vectors_}};
      backlog_of(last_).ignore_next_addition();
    }
    k_.repeat(whole_tiles_, [&] {
      multiply(whole);
      move_input(kMatrixTilePixels);
    });
    // All matrices have one shape, so a last strip that is short starts early.
    const int64_t rest = gemm_.positions() % kMatrixTilePixels;
    const MatrixTile tail = rest > strip_ ? MatrixTile{{0, rest - strip_}, {0, rest}}
                                          : MatrixTile{{0}, {strip_ - rest, strip_}};
    if (rest > 0) {
      move_input(-tail.positions.begin);
      multiply(tail);
    }
    for (int sum = 0; sum < last_.sums(); ++sum) store(sum);
    hand_over(backlog_of(last_));
    for (const Backlog& backlog : backlogs_) backlog.finish_all();
  }

 private:
  void configure() {
    k_.set_matrix_shape({static_cast<int>(strip_), static_cast<int>(gemm_.step)});
    const int64_t shape = strip_ << 8 | gemm_.step;
    const Int difference = k_.argument(offsetof(ReduceArguments, matrix_shape));
    k_.advance(difference, -shape);
    k_.if_zero(difference, {}, [&] {
      k_.configure_matrices();
      k_.store_int(Builder::field(offsetof(ReduceArguments, matrix_shape)), k_.integer(shape));
    });
  }

  void move_input(int64_t positions) {
    const Int input = k_.argument(offsetof(ReduceArguments, input));
    k_.advance(input, positions * column_bytes());
    k_.store_int(Builder::field(offsetof(ReduceArguments, input)), input);
  }

  void multiply(const MatrixTile& tile) {
    for (int64_t first = 0; first < vectors_; first += 2) {
      const MatrixPass pass{&tile, {first, std::min(first + 2, vectors_)}};
      k_.store_int(has_begun_, k_.integer(0));
      for_each_tap(k_, {}, {}, [&](Int input, Int weights) {
        k_.repeat(gemm_.depth / gemm_.step, [&] { step(pass, input, weights); });
      });
      begin(pass, {0, kSums});  // There may be no taps.
      if (last_.tile != nullptr) hand_over(backlog_of(pass));
      last_ = pass;
    }
  }

  const Backlog& backlog_of(const MatrixPass& pass) const {
    return backlogs_[pass.vectors.begin / 2];
  }

  void hand_over(const Backlog& current) {
    current.finish_all();
    backlog_of(last_).add(last_.tile->positions);
  }

  void begin(const MatrixPass& pass, Range sums) {
    k_.if_zero(k_.load_int(has_begun_), [&] {
      for (int sum = int(sums.begin); sum < sums.end; ++sum) {
        if (sum < last_.sums()) store(sum);
        if (sum < pass.sums()) reset(sum, pass.vector(sum));
      }
    });
  }

  void store(int sum) {
    const Backlog& backlog = backlog_of(last_);
    const int64_t offset = last_.tile->strips[last_.strip(sum)] * backlog.position_bytes() +
                           last_.vector(sum) % 2 * k_.vector_bytes();
    k_.store_matrix(backlog.room() + offset, backlog.position_bytes(), MatrixShape::kSums + sum);
  }

  void reset(int sum, int64_t vector) {
    if (!gemm_.has_start) return k_.zero_matrix(MatrixShape::kSums + sum);
    const Int start = k_.argument(offsetof(ReduceArguments, start));
    k_.load_matrix(MatrixShape::kSums + sum, start + vector * k_.vector_bytes(), 0);
  }

  void step(const MatrixPass& pass, Int input, Int weights) {
    const int64_t weight_row = gemm_.weight_stride.value_or(vectors_ * k_.lanes()) * kFloatBytes;
    for (int sum = 0; sum < pass.sums(); ++sum) {
      // Each operand is loaded just before its first use, so that loads overlap products.
      const int strip = pass.strip(sum);
      const int64_t vector = pass.vector(sum);
      const int a = MatrixShape::kInputs + strip;
      const int b = MatrixShape::kWeights + int(vector % 2);
      if (vector % 2 == 0) {
        k_.load_matrix(a, input + pass.tile->strips[strip] * column_bytes(), column_bytes());
      }
      if (strip == 0) {
        k_.load_matrix(b, weights + vector * gemm_.vector_stride * kFloatBytes, weight_row,
                       gemm_.weights_stay_in_l1);
      }
      begin(pass, {sum, sum + 1 < pass.sums() ? sum + 1 : kSums});
      k_.accumulate_matrix(MatrixShape::kSums + sum, a, b, gemm_.product);
      prefetch(nth_share(kPrefetchStreams, pass.sums(), sum));
      const int64_t finished = nth_share(finished_in_step_, pass.sums(), sum).size();
      if (finished > 0) backlog_of(pass).finish_if_waiting(finished);
    }
    k_.store_int(has_begun_, k_.integer(1));
    k_.advance(input, gemm_.step * kFloatBytes);
    k_.advance(weights, gemm_.step * weight_row);
  }

  void prefetch(Range which) {
    PrefetchPaces paces{};
    std::copy_n(fastest_.begin() + which.begin, which.size(), paces.begin() + which.begin);
    const PrefetchStreams streams(k_, paces);
    streams.fetch(0, 1);
    streams.advance();
    streams.put_back();
  }

  int64_t column_bytes() const { return gemm_.column_stride * kFloatBytes; }

  static constexpr int kSums = 4;

  Builder& k_;
  const MatrixGemm& gemm_;
  PrefetchPaces fastest_;
  int64_t strip_ = std::min<int64_t>(gemm_.positions(), MatrixShape::kMost);
  int64_t whole_tiles_ = gemm_.positions() / kMatrixTilePixels;
  int64_t vectors_ = ceil_div(gemm_.channels, k_.lanes());
  std::vector<Backlog> backlogs_;  // For each pass of a tile.
  int64_t finished_in_step_ = 0;
  jit::Address has_begun_ = k_.reserve_local(sizeof(int64_t));  // The pass has made a step.
  MatrixPass last_;
};

}  // namespace

int64_t matrix_prefetch_steps(const MatrixGemm& gemm) {
  return ceil_div(gemm.positions(), kMatrixTilePixels) *
         ceil_div(gemm.channels, int64_t{2} * MatrixShape::kMost) * (gemm.depth / gemm.step);
}

ReduceKernel generate_matrix_gemm(const Target& target, const MatrixGemm& gemm,
                                  const PrefetchPaces& fastest, const Epilogue& epilogue) {
  if (gemm.depth % gemm.step != 0) throw std::logic_error("matrices would leave part of a sum out");
  Builder k(target);
  MatrixGemmWriter(k, gemm, fastest, epilogue).write();
  return ReduceKernel(k);
}

ReduceKernel generate_matrix_release(const Target& target) {
  Builder k(target);
  k.release_matrices();
  return ReduceKernel(k);
}

}  // namespace tilefold::impl
