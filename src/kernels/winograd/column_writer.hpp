// Records the part of a transform that runs along the outer two of a tile's three axes.
#pragma once

#include "base/arithmetic.hpp"
#include "kernels/winograd/multiplier.hpp"
#include "kernels/winograd/transforms.hpp"

namespace tilefold::impl {

// The channels that a transform takes together: two vectors, if one is less than a cache line. A
// line that it came back to for its second half would often have left L1.
class ChannelLine {
 public:
  ChannelLine(const jit::Builder& k, int64_t channels) : channels_(channels), lanes_(k.lanes()) {}

  static int64_t most(const jit::Builder& k) {
    return k.lanes() < kLineFloats ? 2 * k.lanes() : k.lanes();
  }

  int64_t vectors() const { return ceil_div(channels_, lanes_); }
  int lanes(int64_t vector) const { return int(nth_block(channels_, lanes_, vector).size()); }

 private:
  int64_t channels_;
  int64_t lanes_;
};

inline void for_each_line(jit::Builder& k, int64_t channels,
                          const std::function<void(const ChannelLine&)>& body) {
  const int64_t most = ChannelLine::most(k);
  k.repeat(channels / most, [&] { body({k, most}); });
  if (channels % most > 0) body({k, channels % most});
}

inline std::vector<jit::Vec> load_all(jit::Builder& k, jit::Address start, int64_t stride_bytes,
                                      int64_t count) {
  std::vector<jit::Vec> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = k.load(start + i * stride_bytes);
  return values;
}

class ColumnWriter {
 public:
  // Both number a column's values in the order [depth][height].
  using Source = std::function<jit::Vec(int64_t vector, int64_t index)>;
  using Sink = std::function<void(int64_t vector, int64_t index, jit::Vec value)>;

  ColumnWriter(jit::Builder& k, const Matrices& matrices, const Multiplier& multiplier)
      : k_(k), multiplier_(multiplier), depth_(matrices[0]), height_(matrices[1]) {}

  int64_t height() const { return std::ssize(height_[0]); }
  int64_t inputs() const { return std::ssize(depth_[0]) * height(); }
  int64_t rows() const { return std::ssize(height_); }
  int64_t outputs() const { return std::ssize(depth_) * rows(); }
  bool does_nothing() const { return depth_ == Matrix{{1}} && height_ == depth_; }

  void write(const ChannelLine& line, const Source& source, const Sink& sink) const {
    if (depth_ == Matrix{{1}}) return apply(height_, 0, 0, 1, line, source, sink);
    const auto room = [&](int64_t vector, int64_t index) {
      return room_ + (index * line.vectors() + vector) * k_.vector_bytes();
    };
    for (int64_t h = 0; h < height(); ++h) {
      apply(depth_, h, h, height(), line, source,
            [&](int64_t vector, int64_t index, jit::Vec x) { k_.store(room(vector, index), x); });
    }
    for (int64_t d = 0; d < std::ssize(depth_); ++d) {
      apply(
          height_, d * height(), d * rows(), 1, line,
          [&](int64_t vector, int64_t index) { return k_.load(room(vector, index)); }, sink);
    }
  }

 private:
  // Its inputs start at the index `from` and its results at `to`, and both are `step` apart.
  void apply(const Matrix& matrix, int64_t from, int64_t to, int64_t step, const ChannelLine& line,
             const Source& source, const Sink& sink) const {
    for (int64_t vector = 0; vector < line.vectors(); ++vector) {
      std::vector<jit::Vec> inputs(matrix[0].size());
      for (int64_t i = 0; i < std::ssize(inputs); ++i) inputs[i] = source(vector, from + i * step);
      multiplier_.apply(matrix, inputs,
                        [&](int64_t i, jit::Vec value) { sink(vector, to + i * step, value); });
    }
  }

  jit::Builder& k_;
  const Multiplier& multiplier_;
  const Matrix& depth_;
  const Matrix& height_;
  jit::Address room_ =
      k_.reserve_local(std::ssize(depth_) * height() * ChannelLine::most(k_) * kFloatBytes);
};

}  // namespace tilefold::impl
