// Generates A^T M A for one panel of a few tiles: the outer axes into local memory, and from there
// the width into the call's sums.
#include <bit>
#include <limits>

#include "kernels/common/lane_sums.hpp"
#include "kernels/winograd/column_writer.hpp"

namespace tilefold::impl {
namespace {

using jit::Builder;
using jit::Int;
using jit::Vec;

// Gives the quotient of a multiple of `divisor` that has wrapped around. An odd factor has an
// inverse modulo 2^32.
Vec exact_quotient(Vec multiple, uint32_t divisor) {
  const int twos = std::countr_zero(divisor);
  const uint32_t odd = divisor >> twos;
  uint32_t inverse = odd;
  while (inverse * odd != 1) inverse *= 2 - inverse * odd;
  return shift_signed(odd == 1 ? multiple : bit_mul(multiple, inverse), twos);
}

// The total and the least of some pixels' energies, lane by lane.
struct LaneEnergies {
  Vec total;
  Vec least;

  LaneEnergies with(const LaneEnergies& other) const {
    return {total + other.total, min(least, other.least)};
  }
};

class InverseWriter {
 public:
  InverseWriter(Builder& k, const TransformShape& shape, const TileSteps& steps, int channels,
                int columns, const Epilogue& epilogue, bool has_bias)
      : k_(k),
        shape_(shape),
        steps_(steps),
        channels_(channels),
        columns_(columns),
        epilogue_(epilogue),
        has_bias_(has_bias && measures()) {}

  void write() {
    if (has_bias_) copy_bias();
    k_.repeat(k_.argument(offsetof(InverseArguments, tiles)), [&] {
      transform_tile();
      k_.advance(tile_, 1);
    });
  }

 private:
  bool measures() const { return !epilogue_.integer_sums; }

  Int of_tile(size_t field, int64_t tile_bytes) {
    const Int pointer = k_.argument(field);
    k_.advance(pointer, k_.scaled(tile_, tile_bytes));
    return pointer;
  }
  Int products() {
    return of_tile(offsetof(InverseArguments, planes), steps_.plane_floats * kFloatBytes);
  }

  void transform_tile() {
    transform_columns();
    std::vector<LaneEnergies> energies(has_bias_ ? 2 : measures() ? 1 : 0);  // Sums, and results.
    for (LaneEnergies& each : energies) {
      each = {k_.variable(0.F), k_.variable(std::numeric_limits<float>::infinity())};
    }
    transform_rows(energies);
    if (!measures()) return;
    const Int all = of_tile(offsetof(InverseArguments, energies), steps_.energy_bytes);
    const auto report = [&](size_t field, const std::vector<Vec>& values) {
      k_.store(all + int64_t(field), add_lanes(k_, values), int(values.size()));
    };
    report(offsetof(TileEnergies, products), {k_.load(products_energy_)});
    report(offsetof(TileEnergies, sums),
           {energies[0].total, energies[0].least, energies.back().total, energies.back().least});
  }

  void copy_bias() {
    const Int bias = k_.argument(offsetof(InverseArguments, bias));
    const Int channel = k_.integer(0);
    const TilePlace place{.tensors_field = offsetof(InverseArguments, tensors), .channel = channel};
    k_.for_each_vector(channels_, [&](int lanes) {
      k_.store(bias + 0, load_bias(k_, epilogue_, place, lanes));
      k_.advance(bias, k_.vector_bytes());
      k_.advance(channel, k_.lanes());
    });
  }

  // Each load asks for the next tile's products, or if those are many for the next column's.
  void transform_columns() {
    const int64_t ahead = shape_.has_few_planes() ? steps_.plane_floats : shape_.plane_stride;
    // Several sums, so that none waits for the latency of the one before.
    const std::array squares{k_.variable(0.F), k_.variable(0.F), k_.variable(0.F),
                             k_.variable(0.F)};
    const Int planes = products();
    const Int cell = k_.pointer(half_done_);
    k_.repeat(width_, [&] {
      const Int plane = k_.pointer(planes + 0);
      for_each_line(k_, channels_, [&](const ChannelLine& line) {
        size_t turn = 0;
        const auto read = [&](int64_t vector, int64_t i) {
          const jit::Address place = plane + i * width_ * plane_bytes_;
          const Vec value = k_.load(place + vector * k_.vector_bytes(), line.lanes(vector));
          if (vector == 0) k_.prefetch_l1(place + ahead * kFloatBytes);
          if (measures()) k_.accumulate(squares[turn++ % squares.size()], value, value);
          return value;
        };
        outer_.write(line, read, [&](int64_t vector, int64_t i, Vec value) {
          if (outer_.does_nothing()) return;
          k_.store(cell + (i * row_bytes_ + vector * k_.vector_bytes()), value);
        });
        k_.advance(plane, line.vectors() * k_.vector_bytes());
        k_.advance(cell, line.vectors() * k_.vector_bytes());
      });
      k_.advance(planes, plane_bytes_);
    });
    if (measures()) {
      k_.store(products_energy_, (squares[0] + squares[1]) + (squares[2] + squares[3]));
    }
  }

  void transform_rows(const std::vector<LaneEnergies>& energies) {
    const Int sheet = k_.integer(0);
    k_.repeat(k_.argument(offsetof(InverseArguments, sheets)), [&] {
      const auto in_sheet = [&](Int first, int64_t row_bytes) {
        k_.advance(first, k_.scaled(sheet, outer_.rows() * row_bytes));
        return first;
      };
      const Int from =
          outer_.does_nothing() ? products() : in_sheet(k_.pointer(half_done_), row_bytes_);
      const Int to =
          in_sheet(of_tile(offsetof(InverseArguments, sums), outer_.outputs() * sum_row_bytes_),
                   sum_row_bytes_);
      const Int row = k_.integer(0);
      k_.repeat(k_.argument(offsetof(InverseArguments, rows)), [&] {
        for (int64_t vector = 0; vector < vectors_; ++vector) transform_row(from, to, vector);
        prefetch_tile(
            k_, epilogue_, {1, columns_, channels_},
            {offsetof(InverseArguments, tensors), row, k_.scaled(tile_, steps_.columns), {}, sheet},
            steps_.columns);
        if (measures()) measure_row(to, false, energies[0]);
        if (has_bias_) measure_row(to, true, energies[1]);
        k_.advance(from, row_bytes_);
        k_.advance(to, sum_row_bytes_);
        k_.advance(row, 1);
      });
      k_.advance(sheet, 1);
    });
  }

  void transform_row(Int from, Int to, int64_t vector) {
    const int64_t byte = vector * k_.vector_bytes();
    std::vector<Vec> inputs(width_);
    for (int64_t j = 0; j < width_; ++j) {
      inputs[j] = outer_.does_nothing()
                      ? k_.load(from + (j * plane_bytes_ + byte),
                                int(nth_block(channels_, k_.lanes(), vector).size()))
                      : k_.load(from + (j * pixel_bytes_ + byte));
    }
    multiplier_.apply(horizontal_, inputs, [&](int64_t column, Vec sum) {
      if (column >= columns_) return;
      k_.store(to + (column * pixel_bytes_ + byte),
               measures() ? sum : exact_quotient(sum, uint32_t(shape_.scale)));
    });
  }

  // Rows are merged only when they are done, so that none waits for the latency of the one before.
  void measure_row(Int sums, bool adds_bias, const LaneEnergies& all) {
    std::vector<Vec> bias;
    if (adds_bias) {
      bias = load_all(k_, k_.argument(offsetof(InverseArguments, bias)) + 0, k_.vector_bytes(),
                      vectors_);
    }
    LaneEnergies row;
    for (int column = 0; column < columns_; ++column) {
      Vec energy;
      for (int64_t vector = 0; vector < vectors_; ++vector) {
        const jit::Address place = sums + (column * pixel_bytes_ + vector * k_.vector_bytes());
        const Vec value = adds_bias ? bias[vector] + k_.operand(place, k_.lanes()) : k_.load(place);
        energy = vector == 0 ? value * value : fma(value, value, energy);
      }
      row = column == 0 ? LaneEnergies{energy, energy} : row.with({energy, energy});
    }
    k_.move_into(all.total, all.total + row.total);
    k_.move_into(all.least, min(all.least, row.least));
  }

  Builder& k_;
  const TransformShape& shape_;
  TileSteps steps_;
  int channels_;
  int columns_;
  const Epilogue& epilogue_;
  bool has_bias_;
  const Matrix& horizontal_ = shape_.matrices[2];
  Multiplier multiplier_{k_, shape_.arithmetic};
  ColumnWriter outer_{k_, shape_.matrices, multiplier_};
  int64_t width_ = std::ssize(horizontal_[0]);
  int64_t plane_bytes_ = shape_.plane_stride * kFloatBytes;
  int64_t vectors_ = ceil_div(channels_, k_.lanes());
  int64_t pixel_bytes_ = vectors_ * k_.vector_bytes();
  int64_t row_bytes_ = width_ * pixel_bytes_;
  int64_t sum_row_bytes_ = std::ssize(horizontal_) * pixel_bytes_;
  jit::Address half_done_ = k_.reserve_local(outer_.outputs() * row_bytes_);
  jit::Address products_energy_ = k_.reserve_local(k_.vector_bytes());
  Int tile_ = k_.integer(0);
};

}  // namespace

InverseTransform generate_inverse_transform(const Target& target, const TransformShape& shape,
                                            const TileSteps& steps, int channels, int columns,
                                            const Epilogue& epilogue, bool has_bias) {
  Builder k(target);
  InverseWriter(k, shape, steps, channels, columns, epilogue, has_bias).write();
  return InverseTransform(k);
}

}  // namespace tilefold::impl
