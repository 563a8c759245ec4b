#include "kernels/matrix_gemm.hpp"

namespace tilefold::impl {
namespace {

using jit::Address;
using jit::Builder;
using jit::Int;
using jit::MatrixShape;
using jit::Vec;

// The sums of the last tile, which wait in memory for the epilogue. It takes a few between the
// next tile's multiplications, so that the vector and the matrix units work at once. Its state is
// in memory too, because the loops around it hold most integer registers.
class Backlog {
 public:
  Backlog(Builder& k, const MatrixGemm& gemm, const Epilogue& epilogue)
      : k_(k), gemm_(gemm), epilogue_(epilogue) {
    for (const Field field : {kWaiting, kRow, kColumn}) set(field, k.integer(0));
    for (const Field field : {kRoom, kOtherRoom}) {
      set(field, k.local(std::min(gemm.positions(), kMatrixTilePixels) * pixel_bytes()));
    }
  }

  int64_t pixel_bytes() const { return round_up(gemm_.channels, k_.lanes()) * kFloatBytes; }

  // For the next tile's sums.
  Int room() const { return get(kRoom); }

  // These positions of the room are the next in order.
  void add(Range positions) const {
    finish(kMatrixTilePixels);
    const Int full = room();
    set(kSums, k_.pointer(full + positions.begin * pixel_bytes()));
    set(kWaiting, k_.integer(positions.size()));
    set(kRoom, get(kOtherRoom));
    set(kOtherRoom, full);
  }

  void finish(int64_t most) const {
    const Int count = get(kWaiting);
    k_.if_zero(
        count, [] {},
        [&] {
          const Int rest = k_.pointer(count + -most);
          k_.if_negative(
              rest, [&] { set(kWaiting, k_.integer(0)); },
              [&] {
                set(kWaiting, rest);
                k_.advance(count, k_.scaled(rest, -1));
              });
          finish_positions(count);
        });
  }

 private:
  enum Field { kSums, kWaiting, kRow, kColumn, kRoom, kOtherRoom, kFields };

  Address at(Field field) const { return k_.local_at(fields_) + field * int64_t{sizeof(int64_t)}; }
  Int get(Field field) const { return k_.load_int(at(field)); }
  void set(Field field, Int value) const { k_.store_int(at(field), value); }

  // Idle positions count as negative columns of the row after them.
  void finish_positions(Int count) const {
    const Int sums = get(kSums);
    const Int column = get(kColumn);
    TilePlace place{.tensors_field = offsetof(ReduceArguments, tensors), .column = column};
    if (gemm_.rows > 1) place.row = get(kRow);
    k_.repeat(count, [&] {
      k_.if_negative(
          column, [] {}, [&] { finish_pixel(sums, place); });
      k_.advance(sums, pixel_bytes());
      k_.advance(column, 1);
      if (!place.row) return;
      k_.if_zero(
          k_.pointer(column + -gemm_.columns),
          [&] {
            k_.advance(column, -gemm_.pitch());
            k_.advance(*place.row, 1);
          },
          [] {});
    });
    set(kSums, sums);
    set(kColumn, column);
    if (place.row) set(kRow, *place.row);
  }

  void finish_pixel(Int sums, const TilePlace& place) const {
    std::vector<Vec> values;
    for (int64_t offset = 0; offset < pixel_bytes(); offset += k_.vector_bytes()) {
      values.push_back(k_.load(sums + offset));
    }
    finish_tile(k_, epilogue_, {1, 1, gemm_.channels}, place, values);
  }

  Builder& k_;
  const MatrixGemm& gemm_;
  const Epilogue& epilogue_;
  int64_t fields_ = k_.reserve_local(kFields * sizeof(int64_t));
};

class MatrixGemmWriter {
 public:
  MatrixGemmWriter(Builder& k, const MatrixGemm& gemm, const PrefetchPaces& fastest,
                   const Epilogue& epilogue)
      : k_(k), gemm_(gemm), fastest_(fastest), backlog_(k, gemm, epilogue) {}

  void write() {
    configure();
    k_.repeat(gemm_.positions() / kMatrixTilePixels, [&] {
      tile({0, strip_});
      backlog_.add({0, kMatrixTilePixels});
      move_input(kMatrixTilePixels);
    });
    // All matrices have one shape, so a last strip that is short starts early.
    const int64_t rest = gemm_.positions() % kMatrixTilePixels;
    if (rest > strip_) {
      tile({0, rest - strip_});
      backlog_.add({0, rest});
    } else if (rest > 0) {
      move_input(rest - strip_);
      tile({0});
      backlog_.add({strip_ - rest, strip_});
    }
    backlog_.finish(kMatrixTilePixels);
  }

 private:
  using Strips = std::vector<int64_t>;  // Their first positions, from the call's `input`.

  void configure() {
    k_.set_matrix_shape({static_cast<int>(strip_), static_cast<int>(gemm_.step)});
    const int64_t shape = strip_ << 8 | gemm_.step;
    const Int difference = k_.argument(offsetof(ReduceArguments, matrix_shape));
    k_.advance(difference, -shape);
    k_.if_zero(
        difference, [] {},
        [&] {
          k_.configure_matrices();
          k_.store_int(Builder::field(offsetof(ReduceArguments, matrix_shape)), k_.integer(shape));
        });
  }

  void move_input(int64_t positions) {
    const Int input = k_.argument(offsetof(ReduceArguments, input));
    k_.advance(input, positions * column_bytes());
    k_.store_int(Builder::field(offsetof(ReduceArguments, input)), input);
  }

  void tile(const Strips& strips) {
    for (int64_t first = 0; first < vectors_; first += 2) {
      const Range vectors{first, std::min(first + 2, vectors_)};
      for_each_sum(strips, vectors, [&](int sum, int /*strip*/, int vector) {
        if (!gemm_.has_start) return k_.zero_matrix(sum);
        const Int start = k_.argument(offsetof(ReduceArguments, start));
        k_.load_matrix(sum, start + (first + vector) * k_.vector_bytes(), 0);
      });
      for_each_tap(k_, {}, {}, [&](Int input, Int weights) {
        k_.repeat(gemm_.depth / gemm_.step, [&] { step(strips, vectors, input, weights); });
      });
      const Int room = backlog_.room();
      for_each_sum(strips, vectors, [&](int sum, int strip, int vector) {
        k_.store_matrix(room + (strips[strip] * row_bytes() + (first + vector) * k_.vector_bytes()),
                        row_bytes(), sum);
      });
    }
  }

  template <class Visit>
  static void for_each_sum(const Strips& strips, Range vectors, const Visit& visit) {
    for (int vector = 0; vector < vectors.size(); ++vector) {
      for (int strip = 0; strip < std::ssize(strips); ++strip) {
        visit(MatrixShape::kSums + 2 * strip + vector, strip, vector);
      }
    }
  }

  void step(const Strips& strips, Range vectors, Int input, Int weights) {
    const PrefetchStreams streams(k_, fastest_);
    // Each operand is loaded just before its first use, so that loads overlap products.
    for_each_sum(strips, vectors, [&](int sum, int strip, int vector) {
      const int a = MatrixShape::kInputs + strip;
      const int b = MatrixShape::kWeights + vector;
      if (vector == 0) k_.load_matrix(a, input + strips[strip] * column_bytes(), column_bytes());
      if (strip == 0) {
        k_.load_matrix(b, weights + (vectors.begin + vector) * k_.vector_bytes(), row_bytes());
      }
      k_.accumulate_matrix(sum, a, b, gemm_.product);
      streams.fetch(vector * std::ssize(strips) + strip, std::ssize(strips) * vectors.size());
    });
    k_.advance(input, gemm_.step * kFloatBytes);
    k_.advance(weights, gemm_.step * row_bytes());
    streams.advance();
    streams.put_back();
    const int64_t steps = ceil_div(vectors_, 2) * gemm_.usual_taps * (gemm_.depth / gemm_.step);
    backlog_.finish(ceil_div(kMatrixTilePixels, std::max<int64_t>(steps, 1)));
  }

  int64_t column_bytes() const { return gemm_.column_stride * kFloatBytes; }
  int64_t row_bytes() const { return backlog_.pixel_bytes(); }

  Builder& k_;
  const MatrixGemm& gemm_;
  PrefetchPaces fastest_;
  Backlog backlog_;
  int64_t strip_ = std::min<int64_t>(gemm_.positions(), MatrixShape::kMost);
  int64_t vectors_ = ceil_div(gemm_.channels, k_.lanes());
};

}  // namespace

int64_t matrix_prefetch_steps(const MatrixGemm& gemm) {
  return ceil_div(gemm.positions(), kMatrixTilePixels) *
         ceil_div(gemm.channels, int64_t{2} * MatrixShape::kMost) * (gemm.depth / gemm.step);
}

ReduceKernel generate_matrix_gemm(const Target& target, const MatrixGemm& gemm,
                                  const PrefetchPaces& fastest, const Epilogue& epilogue) {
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
