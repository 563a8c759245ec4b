#include "kernels/winograd/transforms.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "base/arithmetic.hpp"
#include "kernels/common/lane_sums.hpp"
#include "kernels/winograd/multiplier.hpp"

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

std::vector<Vec> load_all(Builder& k, jit::Address start, int64_t stride_bytes, int64_t count,
                          int lanes, Type type = Type::f32) {
  std::vector<Vec> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = k.load(start + i * stride_bytes, lanes, type);
  return values;
}

// There are more planes than the hardware follows streams.
void store_to_plane(Builder& k, jit::Address place, Vec value, const TransformShape& shape) {
  constexpr size_t kMostPlanes = 100;  // Beyond that, two lines of each crowd the rest out of L1.
  const auto& [depth, height, width] = shape.matrices;
  k.store(place, value, k.lanes(), shape.plane_type());
  if (depth.size() * height.size() * width.size() <= kMostPlanes) k.prefetch_l1(place + kLineBytes);
}

// The outer two of a tile's three axes.
class ColumnWriter {
 public:
  // Gives `count` of the column's values, `step` apart in the order [depth][height].
  using Source = std::function<std::vector<Vec>(int64_t first, int64_t step, int64_t count)>;

  ColumnWriter(Builder& k, const Matrices& matrices, bool integers = false)
      : k_(k), multiplier_(k, integers), depth_(matrices[0]), height_(matrices[1]) {}

  int64_t height() const { return std::ssize(height_[0]); }
  int64_t inputs() const { return std::ssize(depth_[0]) * height(); }
  int64_t rows() const { return std::ssize(height_); }
  int64_t outputs() const { return std::ssize(depth_) * rows(); }

  void write(const Source& source, const Multiplier::Sink& sink) const {
    if (depth_ == Matrix{{1}}) return multiplier_.apply(height_, source(0, 1, height()), sink);
    const int64_t line_bytes = height() * k_.vector_bytes();
    for (int64_t h = 0; h < height(); ++h) {
      multiplier_.apply(depth_, source(h, height(), std::ssize(depth_[0])), [&](int64_t d, Vec x) {
        k_.store(room_ + (d * line_bytes + h * k_.vector_bytes()), x);
      });
    }
    for (int64_t d = 0; d < std::ssize(depth_); ++d) {
      multiplier_.apply(
          height_, load_all(k_, room_ + d * line_bytes, k_.vector_bytes(), height(), k_.lanes()),
          [&](int64_t h, Vec value) { sink(d * rows() + h, value); });
    }
  }

 private:
  Builder& k_;
  Multiplier multiplier_;
  const Matrix& depth_;
  const Matrix& height_;
  jit::Address room_ = k_.reserve_local(std::ssize(depth_) * height() * k_.vector_bytes());
};

// The total and the least of one row's squares. Rows are merged only when they are done, so that
// none waits for the latency of the one before.
class RowEnergies {
 public:
  void take(Vec value) {
    const Vec square = value * value;
    total_ = is_empty_ ? square : total_ + square;
    least_ = is_empty_ ? square : min(least_, square);
    is_empty_ = false;
  }

  void merge_into(Builder& k, Vec total, Vec least) const {
    k.move_into(total, total + total_);
    k.move_into(least, min(least, least_));
  }

 private:
  bool is_empty_ = true;
  Vec total_;
  Vec least_;
};

// A^T M A: the outer axes into local memory, and from there the width into the call's sums.
class InverseWriter {
 public:
  InverseWriter(Builder& k, const TransformShape& shape, int channels, int columns,
                const Epilogue& epilogue, bool has_bias)
      : k_(k),
        shape_(shape),
        channels_(channels),
        columns_(columns),
        epilogue_(epilogue),
        has_bias_(has_bias && !epilogue.integer_sums) {}

  void write() {
    for (int which = 0; which < kEnergies && measures(); ++which) {
      k_.store(energy(Energy(which)), k_.variable(0.F));
    }
    transform_columns();
    const Int channel = k_.integer(0);
    k_.for_each_vector(channels_, [&](int lanes) {
      transform_rows(channel, lanes);
      if (has_bias_) measure_results(channel, lanes);
      k_.advance(channel, k_.lanes());
    });
    if (!measures()) return;
    report(kProducts, 3, offsetof(TileEnergies, products));
    report(has_bias_ ? kResults : kSums, 2, offsetof(TileEnergies, results));
  }

 private:
  // As in TileEnergies.
  enum Energy : int { kProducts, kSums, kLeastSum, kResults, kLeastResult, kEnergies };

  void report(Energy first, int count, size_t field) {
    k_.store(Builder::field(offsetof(InverseArguments, energies) + field),
             add_lanes(k_, load_all(k_, energy(first), k_.vector_bytes(), count, k_.lanes())),
             count);
  }

  bool measures() const { return !epilogue_.integer_sums; }
  jit::Address energy(Energy which) const { return energies_ + which * k_.vector_bytes(); }
  void add_energy(Energy which, Vec value) {
    if (measures()) k_.store(energy(which), value + k_.load(energy(which)));
  }

  void transform_columns() {
    const int64_t plane_bytes = shape_.plane_stride * kFloatBytes;
    const int64_t apart = width_ * plane_bytes;
    // Several sums, so that none waits for the latency of the one before.
    const std::array squares{k_.variable(0.F), k_.variable(0.F), k_.variable(0.F)};
    const Int planes = k_.argument(offsetof(InverseArguments, planes));
    const Int cell = k_.pointer(half_done_);
    k_.repeat(width_, [&] {
      const Int plane = k_.pointer(planes + 0);
      k_.for_each_vector(channels_, [&](int lanes) {
        size_t turn = 0;
        const auto read = [&](int64_t first, int64_t step, int64_t count) {
          std::vector<Vec> values = load_all(k_, plane + first * apart, step * apart, count, lanes);
          for (const Vec value : values) {
            if (measures()) k_.accumulate(squares[turn++ % squares.size()], value, value);
          }
          return values;
        };
        outer_.write(read, [&](int64_t i, Vec value) { k_.store(cell + i * row_bytes_, value); });
        k_.advance(plane, k_.vector_bytes());
        k_.advance(cell, k_.vector_bytes());
      });
      k_.advance(planes, plane_bytes);
    });
    add_energy(kProducts, squares[0] + squares[1] + squares[2]);
  }

  // It takes one vector of channels.
  void transform_rows(Int channel, int lanes) {
    const Vec total = k_.variable(0.F);
    const Vec least = k_.variable(std::numeric_limits<float>::infinity());
    const Int sheet = k_.integer(0);
    k_.repeat(k_.argument(offsetof(InverseArguments, sheets)), [&] {
      const auto locate = [&](Int first, int64_t row_bytes) {
        k_.advance(first, k_.scaled(channel, kFloatBytes));
        k_.advance(first, k_.scaled(sheet, outer_.rows() * row_bytes));
        return first;
      };
      const Int from = locate(k_.pointer(half_done_), row_bytes_);
      const Int to = locate(k_.argument(offsetof(InverseArguments, sums)), sum_row_bytes_);
      const Int row = k_.integer(0);
      k_.repeat(k_.argument(offsetof(InverseArguments, rows)), [&] {
        transform_row(from, to, total, least);
        prefetch_tile(k_, epilogue_, {1, columns_, lanes},
                      {offsetof(InverseArguments, tensors), row, {}, channel, sheet},
                      std::ssize(horizontal_) * (shape_.fold > 0 ? outer_.rows() : 1));
        k_.advance(from, row_bytes_);
        k_.advance(to, sum_row_bytes_);
        k_.advance(row, 1);
      });
      k_.advance(sheet, 1);
    });
    add_energy(kSums, total);
    add_energy(kLeastSum, least);
  }

  // It too takes one vector. It is a pass of its own, since the transform has no registers to
  // spare.
  void measure_results(Int channel, int lanes) {
    const auto locate = [&](size_t field) {
      const Int first = k_.argument(field);
      k_.advance(first, k_.scaled(channel, kFloatBytes));
      return first;
    };
    const Vec bias = load_bias(
        k_, epilogue_, {.tensors_field = offsetof(InverseArguments, tensors), .channel = channel},
        lanes);
    k_.store(locate(offsetof(InverseArguments, bias)) + 0, bias);
    const Vec total = k_.variable(0.F);
    const Vec least = k_.variable(std::numeric_limits<float>::infinity());
    const Int sheet = locate(offsetof(InverseArguments, sums));
    k_.repeat(k_.argument(offsetof(InverseArguments, sheets)), [&] {
      const Int row = k_.pointer(sheet + 0);
      k_.repeat(k_.argument(offsetof(InverseArguments, rows)), [&] {
        RowEnergies energies;
        for (int column = 0; column < columns_; ++column) {
          energies.take(k_.load(row + column * pixel_bytes_) + bias);
        }
        energies.merge_into(k_, total, least);
        k_.advance(row, sum_row_bytes_);
      });
      k_.advance(sheet, outer_.rows() * sum_row_bytes_);
    });
    add_energy(kResults, total);
    add_energy(kLeastResult, least);
  }

  void transform_row(Int from, Int to, Vec total, Vec least) {
    RowEnergies energies;
    const auto take = [&](int64_t column, Vec sum) {
      if (column >= columns_) return;
      k_.store(to + column * pixel_bytes_,
               measures() ? sum : exact_quotient(sum, uint32_t(shape_.scale)));
      if (measures()) energies.take(sum);
    };
    Multiplier(k_, !measures())
        .apply(horizontal_, load_all(k_, from + 0, pixel_bytes_, width_, k_.lanes()), take);
    if (measures()) energies.merge_into(k_, total, least);
  }

  Builder& k_;
  const TransformShape& shape_;
  int channels_;
  int columns_;
  const Epilogue& epilogue_;
  bool has_bias_;
  const Matrix& horizontal_ = shape_.matrices[2];
  ColumnWriter outer_{k_, shape_.matrices, epilogue_.integer_sums};
  int64_t width_ = std::ssize(horizontal_[0]);
  int64_t pixel_bytes_ = ceil_div(channels_, k_.lanes()) * k_.vector_bytes();
  int64_t row_bytes_ = width_ * pixel_bytes_;
  int64_t sum_row_bytes_ = std::ssize(horizontal_) * pixel_bytes_;
  jit::Address half_done_ = k_.reserve_local(outer_.outputs() * row_bytes_);
  jit::Address energies_ = k_.reserve_local(kEnergies * k_.vector_bytes());
};

}  // namespace

ForwardTransform generate_forward_transform(const Target& target, const TransformShape& shape,
                                            int64_t channels) {
  const Matrix& horizontal = shape.matrices[2];
  Builder k(target);
  const ColumnWriter outer(k, shape.matrices);
  const int64_t width = std::ssize(horizontal[0]);
  const int64_t plane_bytes = shape.plane_stride * kFloatBytes;
  const int64_t half_row_bytes = width * k.vector_bytes();
  const jit::Address half_done = k.reserve_local(outer.outputs() * half_row_bytes);
  const int64_t pointers_apart = std::max<int64_t>(shape.fold, 1);  // Within a column.
  const Int offset = k.integer(0);                                  // Into a pixel.
  const int64_t before_last = (channels - 1) / k.lanes() * k.lanes();
  // Each load asks for the pixel's next line, or after its last for the next tile's first.
  const auto transform_vector = [&](int lanes, bool is_last) {
    const Int pixels = k.argument(offsetof(ForwardArguments, pixels));
    const Int column = k.pointer(half_done);
    const Vec total = shape.adds_pixels ? k.variable(0.F) : Vec{};
    Vec zero_points;
    if (shape.has_zero_points) {
      const Int pixel = k.argument(offsetof(ForwardArguments, zero_points));
      k.advance(pixel, offset);
      zero_points = k.load(pixel + 0, lanes, shape.type);
    }
    const auto read = [&](int64_t first, int64_t step, int64_t count) {
      std::vector<Vec> inputs(count);
      for (int64_t i = 0; i < count; ++i) {
        const Int pixel =
            k.load_int(pixels + (first + i * step) * pointers_apart * int64_t{sizeof(float*)});
        k.advance(pixel, offset);
        inputs[i] = k.load(pixel + 0, lanes, shape.type);
        if (shape.has_zero_points) inputs[i] = inputs[i] - zero_points;
        is_last ? k.prefetch_l2(pixel + (shape.next_tile - before_last) * size_of(shape.type))
                : k.prefetch_l1(pixel + kLineBytes);
      }
      if (shape.adds_pixels) {
        k.assign(total, std::accumulate(inputs.begin() + 1, inputs.end(), inputs[0]) + total);
      }
      return inputs;
    };
    k.repeat(width, [&] {
      outer.write(read, [&](int64_t i, Vec value) { k.store(column + i * half_row_bytes, value); });
      k.advance(pixels, (shape.fold > 0 ? 1 : outer.inputs()) * int64_t{sizeof(float*)});
      k.advance(column, k.vector_bytes());
    });
    const Int row = k.pointer(half_done);
    const Int planes = k.argument(offsetof(ForwardArguments, planes));
    k.advance(planes, k.scaled(offset, size_of(shape.plane_type()) / size_of(shape.type)));
    std::vector<Vec> squares(shape.measures ? 2
                                            : 0);  // Two, so that none waits for the one before.
    for (Vec& square : squares) square = k.variable(0.F);
    k.repeat(outer.outputs(), [&] {
      Multiplier(k).apply(horizontal, load_all(k, row + 0, k.vector_bytes(), width, k.lanes()),
                          [&](int64_t j, Vec value) {
                            store_to_plane(k, planes + j * plane_bytes, value, shape);
                            if (shape.measures) k.accumulate(squares[j % 2], value, value);
                          });
      k.advance(row, half_row_bytes);
      k.advance(planes, std::ssize(horizontal) * plane_bytes);
    });
    if (shape.measures) {
      const Int weights = k.argument(offsetof(ForwardArguments, channel_weights));
      k.advance(weights, k.scaled(offset, kFloatBytes / size_of(shape.type)));
      const Int energies = k.argument(offsetof(ForwardArguments, energies));
      k.store(energies + 0,
              fma(squares[0] + squares[1], k.load(weights + 0, lanes), k.load(energies + 0)));
    }
    if (shape.adds_pixels) k.store(planes + 0, total);
    k.advance(offset, k.lanes() * size_of(shape.type));
  };
  k.repeat(before_last / k.lanes(), [&] { transform_vector(k.lanes(), false); });
  transform_vector(static_cast<int>(channels - before_last), true);
  return ForwardTransform(k);
}

PlaneTransform generate_plane_transform(const Target& target, const TransformShape& shape,
                                        const PlaneStrides& from_strides,
                                        const PlaneStrides& to_strides, int64_t floats) {
  const Matrix& horizontal = shape.matrices[2];
  Builder k(target);
  const ColumnWriter outer(k, shape.matrices);
  const int64_t width = std::ssize(horizontal[0]);
  const auto bytes_to = [](const PlaneStrides& strides, int64_t i, int64_t rows, int64_t j) {
    return (i / rows * strides[0] + i % rows * strides[1] + j * strides[2]) * kFloatBytes;
  };
  const jit::Address half_done = k.reserve_local(outer.outputs() * width * k.vector_bytes());
  const Int from = k.argument(offsetof(PlaneArguments, from));
  const Int to = k.argument(offsetof(PlaneArguments, to));
  const int64_t step_bytes = k.lanes() * size_of(shape.type);
  k.repeat(floats * kFloatBytes / step_bytes, [&] {
    for (int64_t j = 0; j < width; ++j) {
      const auto read = [&](int64_t first, int64_t step, int64_t count) {
        std::vector<Vec> inputs(count);
        for (int64_t i = 0; i < count; ++i) {
          if (shape.fold > 0 && (first + i * step) * shape.fold + j >= shape.folded_taps) {
            inputs[i] = k.variable(0.F);
            continue;
          }
          const jit::Address at =
              from + bytes_to(from_strides, first + i * step, outer.height(), j);
          inputs[i] = k.load(at, k.lanes(), shape.type);
          if (shape.next_tile != 0) k.prefetch_l2(at + shape.next_tile * kFloatBytes);
        }
        return inputs;
      };
      outer.write(read, [&](int64_t i, Vec value) {
        k.store(half_done + (i * width + j) * k.vector_bytes(), value);
      });
    }
    for (int64_t i = 0; i < outer.outputs(); ++i) {
      Multiplier(k).apply(
          horizontal,
          load_all(k, half_done + i * width * k.vector_bytes(), k.vector_bytes(), width, k.lanes()),
          [&](int64_t j, Vec value) {
            store_to_plane(k, to + bytes_to(to_strides, i, outer.rows(), j), value, shape);
          });
    }
    k.advance(from, step_bytes);
    k.advance(to, step_bytes);
  });
  return PlaneTransform(k);
}

InverseTransform generate_inverse_transform(const Target& target, const TransformShape& shape,
                                            int channels, int columns, const Epilogue& epilogue,
                                            bool has_bias) {
  Builder k(target);
  InverseWriter(k, shape, channels, columns, epilogue, has_bias).write();
  return InverseTransform(k);
}

}  // namespace tilefold::impl
