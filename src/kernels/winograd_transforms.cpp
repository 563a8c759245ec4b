#include "kernels/winograd_transforms.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/arithmetic.hpp"

namespace tilefold::impl {
namespace {

using jit::Builder;
using jit::Int;
using jit::Vec;
using Row = std::vector<Rational>;

// Whether `second` is `first` with its odd entries negated, as for the points p and -p.
bool mirrors(const Row& first, const Row& second) {
  for (size_t i = 0; i < first.size(); ++i) {
    if (second[i] != (i % 2 == 0 ? first[i] : -first[i])) return false;
  }
  return true;
}

// Multiplies vectors by a constant matrix. Two rows or columns that mirror each other are split
// into their even and odd parts, which are computed once.
class Multiplier {
 public:
  using Sink = std::function<void(int64_t row, Vec value)>;

  explicit Multiplier(Builder& k, bool integers = false) : k_(k), integers_(integers) {}

  // Gives each result to `sink` as soon as it exists, to keep few registers in use.
  void apply(const Matrix& matrix, const std::vector<Vec>& inputs, const Sink& sink) {
    if (matrix.size() < inputs.size()) {
      apply_by_column_pairs(matrix, inputs, sink);
    } else {
      apply_by_row_pairs(matrix, inputs, sink);
    }
  }

 private:
  void apply_by_row_pairs(const Matrix& matrix, const std::vector<Vec>& inputs, const Sink& sink) {
    for (int64_t i = 0; i < std::ssize(matrix); ++i) {
      const Row& row = matrix[i];
      if (i + 1 == std::ssize(matrix) || !mirrors(row, matrix[i + 1])) {
        sink(i, dot(row, inputs));
        continue;
      }
      Rational scale;  // Taken out of the odd part, which then starts without a multiplication.
      for (size_t j = 1; j < row.size(); j += 2) scale = row[j] == 0 ? scale : row[j];
      Row even(row.size());
      Row odd(row.size());
      for (size_t j = 0; j < row.size(); ++j) {
        (j % 2 == 0 ? even[j] : odd[j]) = j % 2 == 0 ? row[j] : row[j] / scale;
      }
      const Vec even_part = dot(even, inputs);
      const Vec odd_part = dot(odd, inputs);
      sink(i, add_multiple(even_part, scale, odd_part));
      sink(++i, add_multiple(even_part, -scale, odd_part));
    }
  }

  void apply_by_column_pairs(Matrix matrix, const std::vector<Vec>& inputs, const Sink& sink) {
    const Matrix columns = transposed(matrix);
    std::array by_parity{inputs, inputs};
    for (size_t j = 0; j + 1 < inputs.size(); ++j) {
      if (!mirrors(columns[j], columns[j + 1])) continue;
      by_parity[0][j] = add_multiple(inputs[j], 1, inputs[j + 1]);
      by_parity[1][j] = add_multiple(inputs[j], -1, inputs[j + 1]);
      ++j;
      for (Row& row : matrix) row[j] = 0;
    }
    for (int64_t i = 0; i < std::ssize(matrix); ++i) sink(i, dot(matrix[i], by_parity[i % 2]));
  }

  Vec dot(const Row& row, const std::vector<Vec>& inputs) {
    auto first = std::ranges::find(row, Rational(1));
    if (first == row.end()) first = std::ranges::find_if(row, [](auto& c) { return c != 0; });
    const auto start = static_cast<size_t>(first - row.begin());
    Vec sum = *first == 1 ? inputs[start] : multiple(*first, inputs[start]);
    for (size_t j = 0; j < row.size(); ++j) {
      if (j != start && row[j] != 0) sum = add_multiple(sum, row[j], inputs[j]);
    }
    return sum;
  }

  Vec multiple(const Rational& factor, Vec value) const {
    if (!integers_) return value * factor.to_float();
    const auto bits = static_cast<uint32_t>(factor.numerator());
    return std::has_single_bit(bits) ? shift_left(value, std::countr_zero(bits))
                                     : bit_mul(value, bits);
  }

  Vec add_multiple(Vec sum, const Rational& factor, Vec value) {
    if (factor == 1) return integers_ ? bit_add(sum, value) : sum + value;
    if (factor == -1) return integers_ ? bit_sub(sum, value) : sum - value;
    if (integers_) return bit_add(sum, multiple(factor, value));
    return fma(value, k_.constant(factor.to_float()), sum);
  }

  Builder& k_;
  bool integers_;  // The lanes are s32.
};

// Of a multiple of `divisor` that has wrapped around. An odd factor has an inverse modulo 2^32.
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
void store_to_plane(Builder& k, jit::Address place, Vec value, Type type) {
  k.store(place, value, k.lanes(), type);
  k.prefetch_l1(place + kLineBytes);
}

}  // namespace

ForwardTransform generate_forward_transform(const Target& target, const TransformShape& shape,
                                            int64_t channels) {
  const Matrix& vertical = shape.vertical;
  const Matrix& horizontal = shape.horizontal;
  Builder k(target);
  Multiplier multiplier(k);
  const int64_t height = std::ssize(vertical[0]);
  const int64_t width = std::ssize(horizontal[0]);
  const int64_t plane_bytes = shape.plane_stride * kFloatBytes;
  const int64_t half_row_bytes = width * k.vector_bytes();
  const Int half_done = k.local(std::ssize(vertical) * half_row_bytes);
  const Int offset = k.integer(0);  // Into a pixel.
  k.for_each_vector(channels, [&](int lanes) {
    const Int pixels = k.argument(offsetof(ForwardArguments, pixels));
    const Int column = k.pointer(half_done + 0);
    const Vec total = shape.adds_pixels ? k.variable(0.F) : Vec{};
    Vec zero_points;
    if (shape.has_zero_points) {
      const Int pixel = k.argument(offsetof(ForwardArguments, zero_points));
      k.advance(pixel, offset);
      zero_points = k.load(pixel + 0, lanes, shape.type);
    }
    k.repeat(width, [&] {
      std::vector<Vec> inputs(height);
      for (int64_t i = 0; i < height; ++i) {
        const Int pixel = k.load_int(pixels + i * int64_t{sizeof(float*)});
        k.advance(pixel, offset);
        inputs[i] = k.load(pixel + 0, lanes, shape.type);
        if (shape.has_zero_points) inputs[i] = inputs[i] - zero_points;
        k.prefetch_l2(pixel + shape.next_tile * size_of(shape.type));
      }
      if (shape.adds_pixels) {
        k.assign(total, std::accumulate(inputs.begin() + 1, inputs.end(), inputs[0]) + total);
      }
      multiplier.apply(vertical, inputs,
                       [&](int64_t i, Vec value) { k.store(column + i * half_row_bytes, value); });
      k.advance(pixels, height * int64_t{sizeof(float*)});
      k.advance(column, k.vector_bytes());
    });
    const Int row = k.pointer(half_done + 0);
    const Int planes = k.argument(offsetof(ForwardArguments, planes));
    k.advance(planes, k.scaled(offset, size_of(shape.plane_type()) / size_of(shape.type)));
    k.repeat(std::ssize(vertical), [&] {
      multiplier.apply(horizontal, load_all(k, row + 0, k.vector_bytes(), width, k.lanes()),
                       [&](int64_t j, Vec value) {
                         store_to_plane(k, planes + j * plane_bytes, value, shape.plane_type());
                       });
      k.advance(row, half_row_bytes);
      k.advance(planes, std::ssize(horizontal) * plane_bytes);
    });
    if (shape.adds_pixels) k.store(planes + 0, total);
    k.advance(offset, k.lanes() * size_of(shape.type));
  });
  return ForwardTransform(k);
}

PlaneTransform generate_plane_transform(const Target& target, const TransformShape& shape,
                                        int64_t from_stride, int64_t floats) {
  Builder k(target);
  Multiplier multiplier(k);
  const int64_t height = std::ssize(shape.vertical[0]);
  const int64_t width = std::ssize(shape.horizontal[0]);
  const int64_t rows = std::ssize(shape.vertical);
  const int64_t from_bytes = from_stride * kFloatBytes;
  const int64_t to_bytes = shape.plane_stride * kFloatBytes;
  const Int half_done = k.local(rows * width * k.vector_bytes());
  const Int from = k.argument(offsetof(PlaneArguments, from));
  const Int to = k.argument(offsetof(PlaneArguments, to));
  const int64_t step_bytes = k.lanes() * size_of(shape.type);
  k.repeat(floats * kFloatBytes / step_bytes, [&] {
    for (int64_t j = 0; j < width; ++j) {
      multiplier.apply(
          shape.vertical,
          load_all(k, from + j * from_bytes, width * from_bytes, height, k.lanes(), shape.type),
          [&](int64_t i, Vec value) {
            k.store(half_done + (i * width + j) * k.vector_bytes(), value);
          });
      for (int64_t i = 0; shape.next_tile != 0 && i < height; ++i) {
        k.prefetch_l2(from + ((i * width + j) * from_bytes + shape.next_tile * kFloatBytes));
      }
    }
    for (int64_t i = 0; i < rows; ++i) {
      const jit::Address row = to + i * std::ssize(shape.horizontal) * to_bytes;
      multiplier.apply(
          shape.horizontal,
          load_all(k, half_done + i * width * k.vector_bytes(), k.vector_bytes(), width, k.lanes()),
          [&](int64_t j, Vec value) {
            store_to_plane(k, row + j * to_bytes, value, shape.plane_type());
          });
    }
    k.advance(from, step_bytes);
    k.advance(to, step_bytes);
  });
  return PlaneTransform(k);
}

InverseTransform generate_inverse_transform(const Target& target, const WinogradMatrices& down,
                                            const WinogradMatrices& across, int channels,
                                            int64_t plane_stride, int columns,
                                            const Epilogue& epilogue) {
  const Matrix& vertical = down.output;
  const Matrix& horizontal = across.output;
  const bool integers = epilogue.integer_sums;
  Builder k(target);
  Multiplier multiplier(k, integers);
  const int64_t height = std::ssize(vertical[0]);
  const int64_t width = std::ssize(horizontal[0]);
  const int64_t plane_bytes = plane_stride * kFloatBytes;
  const int64_t pixel_bytes = ceil_div(channels, k.lanes()) * k.vector_bytes();
  const Int half_done = k.local(std::ssize(vertical) * width * pixel_bytes);

  // A sum of squares is finite only if every term is far from overflowing in the second pass.
  const std::array squares{k.variable(0.F), k.variable(0.F)};
  const Int planes = k.argument(offsetof(InverseArguments, planes));
  const Int cell = k.pointer(half_done + 0);
  k.repeat(width, [&] {
    const Int plane = k.pointer(planes + 0);
    k.for_each_vector(channels, [&](int lanes) {
      multiplier.apply(vertical, load_all(k, plane + 0, width * plane_bytes, height, lanes),
                       [&](int64_t i, Vec value) {
                         k.store(cell + i * width * pixel_bytes, value);
                         if (!integers) k.accumulate(squares[i % 2], value, value);
                       });
      k.advance(plane, k.vector_bytes());
      k.advance(cell, k.vector_bytes());
    });
    k.advance(planes, plane_bytes);
  });
  const Int rejected = k.non_finite(squares[0] + squares[1]);
  k.store_int(Builder::field(offsetof(InverseArguments, rejected)), rejected);

  const auto second_pass = [&] {
    const Int row = k.integer(0);
    k.repeat(k.argument(offsetof(InverseArguments, rows)), [&] {
      const Int channel = k.integer(0);
      k.for_each_vector(channels, [&](int lanes) {
        std::vector<Vec> outputs;
        multiplier.apply(horizontal, load_all(k, half_done + 0, pixel_bytes, width, k.lanes()),
                         [&](int64_t /*j*/, Vec value) { outputs.push_back(value); });
        outputs.resize(columns);
        for (Vec& value : outputs) {
          if (integers) value = exact_quotient(value, uint32_t(down.scale * across.scale));
        }
        const TileShape shape{1, columns, lanes};
        const size_t tensors = offsetof(InverseArguments, tensors);
        prefetch_tile(k, epilogue, shape,
                      {tensors, row, k.integer(std::ssize(horizontal)), channel});
        finish_tile(k, epilogue, shape, {tensors, row, {}, channel}, outputs);
        k.advance(half_done, k.vector_bytes());
        k.advance(channel, k.lanes());
      });
      k.advance(half_done, (width - 1) * pixel_bytes);
      k.advance(row, 1);
    });
  };
  k.if_zero(rejected, second_pass, [] {});
  return InverseTransform(k);
}

}  // namespace tilefold::impl
