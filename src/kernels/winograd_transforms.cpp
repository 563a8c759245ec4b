#include "kernels/winograd_transforms.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/arithmetic.hpp"
#include "kernels/multiplier.hpp"

namespace tilefold::impl {
namespace {

using jit::Builder;
using jit::Int;
using jit::Vec;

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
  const Int offset = k.integer(0);  // Into a pixel.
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
        const Int pixel = k.load_int(pixels + (first + i * step) * int64_t{sizeof(float*)});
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
      k.advance(pixels, outer.inputs() * int64_t{sizeof(float*)});
      k.advance(column, k.vector_bytes());
    });
    const Int row = k.pointer(half_done);
    const Int planes = k.argument(offsetof(ForwardArguments, planes));
    k.advance(planes, k.scaled(offset, size_of(shape.plane_type()) / size_of(shape.type)));
    k.repeat(outer.outputs(), [&] {
      Multiplier(k).apply(
          horizontal, load_all(k, row + 0, k.vector_bytes(), width, k.lanes()),
          [&](int64_t j, Vec value) { store_to_plane(k, planes + j * plane_bytes, value, shape); });
      k.advance(row, half_row_bytes);
      k.advance(planes, std::ssize(horizontal) * plane_bytes);
    });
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
                                            int channels, int columns, const Epilogue& epilogue) {
  const Matrix& horizontal = shape.matrices[2];
  const bool integers = epilogue.integer_sums;
  Builder k(target);
  const ColumnWriter outer(k, shape.matrices, integers);
  const int64_t width = std::ssize(horizontal[0]);
  const int64_t plane_bytes = shape.plane_stride * kFloatBytes;
  const int64_t pixel_bytes = ceil_div(channels, k.lanes()) * k.vector_bytes();
  const int64_t row_bytes = width * pixel_bytes;
  const jit::Address half_done = k.reserve_local(outer.outputs() * row_bytes);

  // A sum of squares is finite only if every term is far from overflowing in the last pass.
  const std::array squares{k.variable(0.F), k.variable(0.F)};
  const Int planes = k.argument(offsetof(InverseArguments, planes));
  const Int cell = k.pointer(half_done);
  k.repeat(width, [&] {
    const Int plane = k.pointer(planes + 0);
    k.for_each_vector(channels, [&](int lanes) {
      const auto read = [&](int64_t first, int64_t step, int64_t count) {
        const int64_t apart = width * plane_bytes;
        return load_all(k, plane + first * apart, step * apart, count, lanes);
      };
      outer.write(read, [&](int64_t i, Vec value) {
        k.store(cell + i * row_bytes, value);
        if (!integers) k.accumulate(squares[i % 2], value, value);
      });
      k.advance(plane, k.vector_bytes());
      k.advance(cell, k.vector_bytes());
    });
    k.advance(planes, plane_bytes);
  });
  const Int rejected = k.non_finite(squares[0] + squares[1]);
  k.store_int(Builder::field(offsetof(InverseArguments, rejected)), rejected);

  const auto finish_slice = [&](std::optional<Int> slice) {
    const Int sums = k.pointer(half_done);
    if (slice) k.advance(sums, k.scaled(*slice, outer.rows() * row_bytes));
    const Int row = k.integer(0);
    k.repeat(k.argument(offsetof(InverseArguments, rows)), [&] {
      const Int channel = k.integer(0);
      k.for_each_vector(channels, [&](int lanes) {
        std::vector<Vec> outputs;
        Multiplier(k, integers)
            .apply(horizontal, load_all(k, sums + 0, pixel_bytes, width, k.lanes()),
                   [&](int64_t /*j*/, Vec value) { outputs.push_back(value); });
        outputs.resize(columns);
        for (Vec& value : outputs) {
          if (integers) value = exact_quotient(value, uint32_t(shape.scale));
        }
        const TilePlace place{.tensors_field = offsetof(InverseArguments, tensors),
                              .row = row,
                              .channel = channel,
                              .slice = slice};
        prefetch_tile(k, epilogue, {1, columns, lanes}, place, std::ssize(horizontal));
        finish_tile(k, epilogue, {1, columns, lanes}, place, outputs);
        k.advance(sums, k.vector_bytes());
        k.advance(channel, k.lanes());
      });
      k.advance(sums, row_bytes - pixel_bytes);
      k.advance(row, 1);
    });
  };
  k.if_zero(rejected, [&] {
    if (shape.matrices[0].size() == 1) return finish_slice({});
    const Int slice = k.integer(0);
    k.repeat(k.argument(offsetof(InverseArguments, slices)), [&] {
      finish_slice(slice);
      k.advance(slice, 1);
    });
  });
  return InverseTransform(k);
}

}  // namespace tilefold::impl
