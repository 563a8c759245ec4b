// Generates B^T d B for a few neighbouring tiles. The outer axes come first, so that a column in
// which two tiles overlap goes through them once.
#include "kernels/winograd/column_writer.hpp"

namespace tilefold::impl {
namespace {

using jit::Builder;
using jit::Int;
using jit::Vec;

class ForwardWriter {
 public:
  ForwardWriter(Builder& k, const TransformShape& shape, const TileSteps& steps)
      : k_(k), shape_(shape), steps_(steps) {}

  // Each load asks for the pixel's next line, or after its last for the next call's first.
  void write(int64_t channels) {
    const int64_t most = ChannelLine::most(k_);
    const int64_t before_last = (channels - 1) / most * most;
    k_.repeat(before_last / most, [&] {
      transform_tiles({k_, most}, std::max(kLineBytes, most * size_of(shape_.type)));
      k_.advance(offset_, most * size_of(shape_.type));
    });
    transform_tiles({k_, channels - before_last},
                    (shape_.read_ahead - before_last) * size_of(shape_.type));
  }

 private:
  static constexpr int64_t kPointerBytes = sizeof(void*);

  // The work on one line of channels of one tile.
  struct Cell {
    const ChannelLine& line;
    int64_t bytes_ahead;
    Int pixels;
    Int planes;
    std::vector<Vec> totals{};   // Of the pixels, for each vector.
    std::vector<Vec> squares{};  // Two for each vector, so that none waits for the one before.
  };

  void transform_tiles(const ChannelLine& line, int64_t bytes_ahead) {
    const Int pixels = k_.argument(offsetof(ForwardArguments, pixels));
    const Int planes = at_channel(offsetof(ForwardArguments, planes), shape_.plane_type());
    const Int energies = k_.argument(offsetof(ForwardArguments, energies));
    k_.store_int(known_columns_, k_.integer(0));
    k_.repeat(k_.argument(offsetof(ForwardArguments, tiles)), [&] {
      Cell cell{line, bytes_ahead, pixels, k_.pointer(planes + 0)};
      if (shape_.adds_pixels) cell.totals = zeros(line.vectors());
      if (shape_.measures) cell.squares = zeros(2 * line.vectors());
      transform_tile(cell);
      k_.store_int(known_columns_, k_.integer(overlap_));
      if (shape_.measures) add_energies(cell, energies);
      for (int64_t vector = 0; vector < std::ssize(cell.totals); ++vector) {
        k_.store(cell.planes + vector * k_.vector_bytes(), cell.totals[vector]);
      }
      k_.advance(pixels, steps_.columns * column_pointers_ * kPointerBytes);
      k_.advance(planes, steps_.plane_floats * kFloatBytes);
      k_.advance(energies, steps_.energy_bytes);
    });
  }

  // After the depth, it takes a sheet at a time.
  void transform_tile(const Cell& cell) {
    const Int row = k_.pointer(half_done_);
    for (int64_t h = 0; has_depth_ && h < height_; ++h) {
      transform_columns(cell, depth_, row + h * row_bytes_, rows_ * row_bytes_,
                        cell.pixels + h * kPointerBytes, height_);
    }
    k_.repeat(std::ssize(depth_), [&] {
      if (has_height_) {
        transform_columns(cell, vertical_, row + 0, row_bytes_,
                          has_depth_ ? std::nullopt : std::optional(cell.pixels + 0),
                          std::max<int64_t>(shape_.fold, 1));
      }
      k_.repeat(rows_, [&] {
        transform_row(cell, row);
        k_.advance(row, row_bytes_);
        k_.advance(cell.planes, std::ssize(horizontal_) * plane_bytes_);
      });
    });
  }

  // Takes the tile's new columns through a matrix, from the pixels or else in place.
  void transform_columns(const Cell& cell, const Matrix& matrix, jit::Address to, int64_t to_bytes,
                         std::optional<jit::Address> pixels, int64_t pointers_apart) {
    const Int known = k_.load_int(known_columns_);
    const auto first_new = [&](jit::Address first, int64_t column_bytes) {
      const Int pointer = k_.scaled(known, column_bytes);
      k_.advance(pointer, first.base);
      return pointer + first.offset;
    };
    to = first_new(to, line_bytes_);
    if (pixels) pixels = first_new(*pixels, column_pointers_ * kPointerBytes);
    const Int left = k_.scaled(known, -1);
    k_.advance(left, width_);
    k_.repeat(left, [&] {
      for (int64_t vector = 0; vector < cell.line.vectors(); ++vector) {
        const auto place = [&](int64_t i) {
          return to + (i * to_bytes + vector * k_.vector_bytes());
        };
        std::vector<Vec> inputs(matrix[0].size());
        for (int64_t i = 0; i < std::ssize(inputs); ++i) {
          inputs[i] = pixels ? read(cell, *pixels + i * pointers_apart * kPointerBytes, vector)
                             : k_.load(place(i));
        }
        multiplier_.apply(matrix, inputs, [&](int64_t i, Vec value) { k_.store(place(i), value); });
      }
      if (pixels) k_.advance(pixels->base, column_pointers_ * kPointerBytes);
      k_.advance(to.base, line_bytes_);
    });
  }

  Vec read(const Cell& cell, jit::Address pointer, int64_t vector) {
    const auto load = [&](Int pixel) {
      k_.advance(pixel, offset_);
      return k_.load(pixel + vector * k_.lanes() * size_of(shape_.type), cell.line.lanes(vector),
                     shape_.type);
    };
    const Int pixel = k_.load_int(pointer);
    Vec value = load(pixel);
    if (vector + 1 == cell.line.vectors()) k_.prefetch_l2(pixel + cell.bytes_ahead);
    if (shape_.has_zero_points) {
      value = value - load(k_.argument(offsetof(ForwardArguments, zero_points)));
    }
    if (shape_.adds_pixels) k_.assign(cell.totals[vector], cell.totals[vector] + value);
    return value;
  }

  void transform_row(const Cell& cell, Int row) {
    for (int64_t vector = 0; vector < cell.line.vectors(); ++vector) {
      multiplier_.apply(horizontal_, row_inputs(cell, row, vector), [&](int64_t j, Vec value) {
        const jit::Address plane = cell.planes + j * plane_bytes_;
        k_.store(plane + vector * k_.lanes() * size_of(shape_.plane_type()), value, k_.lanes(),
                 shape_.plane_type());
        if (vector == 0 && shape_.has_few_planes())
          k_.prefetch_l1(plane + steps_.plane_floats * kFloatBytes);
        if (shape_.measures) k_.accumulate(cell.squares[2 * vector + j % 2], value, value);
      });
    }
  }

  // It moves those that the next tile shares to the row's start.
  std::vector<Vec> row_inputs(const Cell& cell, Int row, int64_t vector) {
    if (!has_depth_ && !has_height_) {
      std::vector<Vec> inputs(width_);
      for (int64_t j = 0; j < width_; ++j) {
        inputs[j] = read(cell, cell.pixels + j * kPointerBytes, vector);
      }
      return inputs;
    }
    const jit::Address first = row + vector * k_.vector_bytes();
    std::vector<Vec> inputs = load_all(k_, first, line_bytes_, width_);
    for (int64_t j = 0; j < overlap_; ++j) {
      k_.store(first + j * line_bytes_, inputs[steps_.columns + j]);
    }
    return inputs;
  }

  void add_energies(const Cell& cell, Int energies) {
    const Int weights = at_channel(offsetof(ForwardArguments, channel_weights), Type::f32);
    Vec energy = k_.load(energies + 0);
    for (int64_t vector = 0; vector < cell.line.vectors(); ++vector) {
      energy = fma(cell.squares[2 * vector] + cell.squares[2 * vector + 1],
                   k_.load(weights + vector * k_.vector_bytes(), cell.line.lanes(vector)), energy);
    }
    k_.store(energies + 0, energy);
  }

  Int at_channel(size_t field, Type type) {
    const Int pointer = k_.argument(field);
    k_.advance(pointer, k_.scaled(offset_, size_of(type) / size_of(shape_.type)));
    return pointer;
  }

  std::vector<Vec> zeros(int64_t count) {
    std::vector<Vec> values(count);
    for (Vec& value : values) value = k_.variable(0.F);
    return values;
  }

  Builder& k_;
  const TransformShape& shape_;
  TileSteps steps_;
  const Matrix& depth_ = shape_.matrices[0];
  const Matrix& vertical_ = shape_.matrices[1];
  const Matrix& horizontal_ = shape_.matrices[2];
  Multiplier multiplier_{k_, shape_.arithmetic};
  bool has_depth_ = depth_ != Matrix{{1}};
  bool has_height_ = vertical_ != Matrix{{1}};
  int64_t height_ = std::ssize(vertical_[0]);
  int64_t rows_ = std::ssize(vertical_);  // In a transformed sheet, which has no fewer.
  int64_t width_ = std::ssize(horizontal_[0]);
  int64_t overlap_ = shape_.fold > 0 ? 0 : width_ - steps_.columns;
  int64_t column_pointers_ = shape_.fold > 0 ? 1 : std::ssize(depth_[0]) * height_;
  int64_t plane_bytes_ = shape_.plane_stride * kFloatBytes;
  int64_t line_bytes_ = ChannelLine::most(k_) * kFloatBytes;
  int64_t row_bytes_ = width_ * line_bytes_;
  jit::Address half_done_ = k_.reserve_local(std::ssize(depth_) * rows_ * row_bytes_);
  jit::Address known_columns_ = k_.reserve_local(sizeof(int64_t));  // Left by the tile before.
  Int offset_ = k_.integer(0);                                      // The bytes into a pixel.
};

}  // namespace

ForwardTransform generate_forward_transform(const Target& target, const TransformShape& shape,
                                            const TileSteps& steps, int64_t channels) {
  Builder k(target);
  ForwardWriter(k, shape, steps).write(channels);
  return ForwardTransform(k);
}

}  // namespace tilefold::impl
