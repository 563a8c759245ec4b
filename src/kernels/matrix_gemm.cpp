#include "kernels/matrix_gemm.hpp"

namespace tilefold::impl {
namespace {

using jit::Builder;
using jit::Int;
using jit::MatrixShape;
using jit::Vec;

// A call's pixels as evenly spaced positions, which are cut into strips of one matrix each. Short
// rows whose inputs continue each other share strips, with idle positions between them.
struct Strips {
  explicit Strips(const Gemm& gemm) : pitch(gemm.columns), positions(gemm.rows * gemm.columns) {
    if (gemm.rows > 1 && gemm.column_stride != 0 && gemm.row_stride % gemm.column_stride == 0) {
      const int64_t apart = gemm.row_stride / gemm.column_stride;
      const int64_t span = (gemm.rows - 1) * std::min(apart, kHuge) + gemm.columns;
      continues = apart >= gemm.columns && ceil_div(span, MatrixShape::kMost) < gemm.rows;
      if (continues) pitch = apart;
      if (continues) positions = span;
    }
    size = even_block(continues ? positions : gemm.columns, MatrixShape::kMost);
  }

  int64_t count() const { return ceil_div(positions, size); }

  // All matrices have one shape, so a last strip that is short starts early.
  Range fresh(int64_t index) const { return nth_block(positions, size, index); }
  int64_t start(int64_t index) const { return fresh(index).end - size; }

  int64_t pitch;  // From row to row.
  int64_t positions;
  bool continues = false;
  int64_t size = 1;
};

class MatrixGemmWriter {
 public:
  MatrixGemmWriter(Builder& k, const Gemm& gemm, int64_t step, const PrefetchPaces& fastest,
                   const Epilogue& epilogue)
      : k_(k),
        gemm_(gemm),
        step_(step),
        fastest_(fastest),
        epilogue_(epilogue),
        strips_(gemm),
        vectors_(static_cast<int>(ceil_div(gemm.channels, k.lanes()))) {}

  void write() {
    configure();
    // Along one row, whole pairs of strips share their code.
    const int64_t shared = gemm_.rows == 1 ? strips_.positions / (2 * strips_.size) : 0;
    k_.repeat(shared, [&] {
      tile({0, 2}, 0);
      k_.advance(column_, 2 * strips_.size);
    });
    for (int64_t first = 2 * shared; first < strips_.count(); first += 2) {
      tile({first, std::min(first + 2, strips_.count())}, 2 * shared * strips_.size);
    }
  }

 private:
  void configure() {
    k_.set_matrix_shape({static_cast<int>(strips_.size), static_cast<int>(step_)});
    const int64_t shape = strips_.size << 8 | step_;
    const Int difference = k_.argument(offsetof(ReduceArguments, matrix_shape));
    k_.advance(difference, -shape);
    k_.if_zero(
        difference, [] {},
        [&] {
          k_.configure_matrices();
          k_.store_int(Builder::field(offsetof(ReduceArguments, matrix_shape)), k_.integer(shape));
        });
  }

  // One or two strips. `passed` columns are in column_ already.
  void tile(Range strips, int64_t passed) {
    for (int first = 0; first < vectors_; first += 2) {
      const Range vectors{first, std::min(first + 2, vectors_)};
      for_each_sum(strips, vectors, [&](int sum, int /*strip*/, int vector) {
        if (!gemm_.has_start) return k_.zero_matrix(sum);
        const Int start = k_.argument(offsetof(ReduceArguments, start));
        k_.load_matrix(sum, start + (first + vector) * k_.vector_bytes(), 0);
      });
      multiply(strips, vectors, passed);
      const Int sums = k_.local_at(parked_);
      for_each_sum(strips, vectors, [&](int sum, int strip, int vector) {
        k_.store_matrix(
            sums + (strip * strips_.size * row_bytes() + (first + vector) * k_.vector_bytes()),
            row_bytes(), sum);
      });
    }
    for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
      finish(strip, parked_ + (strip - strips.begin) * strips_.size * row_bytes(), passed);
    }
  }

  template <class Visit>
  static void for_each_sum(Range strips, Range vectors, const Visit& visit) {
    for (int strip = 0; strip < strips.size(); ++strip) {
      for (int vector = 0; vector < vectors.size(); ++vector) {
        visit(MatrixShape::kSums + 2 * strip + vector, strip, vector);
      }
    }
  }

  int64_t input_bytes(int64_t position, int64_t passed) const {
    const int64_t row = strips_.continues ? 0 : position / strips_.pitch;
    const int64_t column = position - row * strips_.pitch - passed;
    return (row * gemm_.row_stride + column * gemm_.column_stride) * kFloatBytes;
  }

  void multiply(Range strips, Range vectors, int64_t passed) {
    const int64_t column_bytes = gemm_.column_stride * kFloatBytes;
    const Int input = k_.argument(offsetof(ReduceArguments, input));
    k_.advance(input, k_.scaled(column_, column_bytes));
    const PrefetchStreams streams(k_, fastest_);
    for_each_tap(k_, input, {}, [&](Int a, Int b) {
      k_.repeat(gemm_.depth / step_, [&] {
        // Each operand is loaded just before its first use, so that loads overlap products.
        for_each_sum(strips, vectors, [&](int sum, int strip, int vector) {
          const int inputs = MatrixShape::kInputs + strip;
          const int weights = MatrixShape::kWeights + vector;
          if (vector == 0) {
            k_.load_matrix(inputs, a + input_bytes(strips_.start(strips.begin + strip), passed),
                           column_bytes);
          }
          if (strip == 0) {
            k_.load_matrix(weights, b + (vectors.begin + vector) * k_.vector_bytes(), row_bytes());
          }
          k_.accumulate_matrix(sum, inputs, weights, gemm_.product);
          streams.fetch(strip * vectors.size() + vector, strips.size() * vectors.size());
        });
        k_.advance(a, step_ * kFloatBytes);
        k_.advance(b, step_ * row_bytes());
        streams.advance();
      });
    });
    streams.put_back();  // A long epilogue needs the registers.
  }

  // Takes the strip's pixels from local memory through the epilogue, a register tile at a time.
  void finish(int64_t strip, int64_t parked, int64_t passed) {
    const Range fresh = strips_.fresh(strip);
    for (int64_t row = fresh.begin / strips_.pitch; row * strips_.pitch < fresh.end; ++row) {
      const int64_t first = std::max(fresh.begin, row * strips_.pitch);
      const int64_t end = std::min(fresh.end, row * strips_.pitch + gemm_.columns);
      if (first >= end) continue;
      const Int sums = k_.local_at(parked + (first - strips_.start(strip)) * row_bytes());
      const Int column = k_.pointer(column_ + (first - row * strips_.pitch - passed));
      for_each_tile(
          k_, end - first, gemm_tile_pixels(k_.target(), gemm_.channels), [&](int columns) {
            std::vector<Vec> values(size_t{1} * columns * vectors_);
            for (int64_t i = 0; i < std::ssize(values); ++i)
              values[i] = k_.load(sums + i * k_.vector_bytes());
            TilePlace place{.tensors_field = offsetof(ReduceArguments, tensors), .column = column};
            if (row > 0) place.row = k_.integer(row);
            finish_tile(k_, epilogue_, {1, columns, gemm_.channels}, place, values);
            k_.advance(sums, columns * row_bytes());
            k_.advance(column, columns);
          });
    }
  }

  int64_t row_bytes() const { return vectors_ * k_.vector_bytes(); }

  Builder& k_;
  const Gemm& gemm_;
  int64_t step_;
  PrefetchPaces fastest_;
  const Epilogue& epilogue_;
  Strips strips_;
  int vectors_;
  int64_t parked_ = k_.reserve_local(2 * strips_.size * row_bytes());  // Sums, by position.
  Int column_ = k_.integer(0);
};

}  // namespace

int64_t matrix_prefetch_steps(const Gemm& gemm, int64_t step) {
  return ceil_div(Strips(gemm).count(), 2) *
         ceil_div(gemm.channels, int64_t{2} * MatrixShape::kMost) * (gemm.depth / step);
}

ReduceKernel generate_matrix_gemm(const Target& target, const Gemm& gemm, int64_t step,
                                  const PrefetchPaces& fastest, const Epilogue& epilogue) {
  Builder k(target);
  MatrixGemmWriter(k, gemm, step, fastest, epilogue).write();
  return ReduceKernel(k);
}

ReduceKernel generate_matrix_release(const Target& target) {
  Builder k(target);
  k.release_matrices();
  return ReduceKernel(k);
}

}  // namespace tilefold::impl
