// Tensors that own their memory, and the pseudo-random values that fill them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "cli/guarded_buffer.hpp"
#include "cli/view.hpp"

namespace tilefold::cli {

/// The same sequence on every platform, unlike the standard distributions.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  /// The top bits of a linear congruential generator; its low bits have short periods.
  uint32_t next() {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<uint32_t>(state_ >> 32);
  }
  /// Never past 2^32, whatever the limit.
  int64_t below(int64_t limit) {
    return static_cast<int64_t>(next() * static_cast<uint64_t>(limit) >> 32);
  }
  /// From -4 to 4, but never 0, which would hide the other factor of a product.
  float small_integer() {
    const int64_t value = below(8) - 4;
    return static_cast<float>(value < 0 ? value : value + 1);
  }
  /// From -1 to 1.
  float real() { return static_cast<float>(next() * 0x1p-31 - 1); }

 private:
  uint64_t state_;
};

enum class Memory : uint8_t {
  aligned,  // To 64 bytes, and zeroed.
  guarded,  // Poisoned, and ending at a guard page.
};

/// Copies share the memory.
class Array {
 public:
  Array() = default;
  /// Takes the shape and strides of `layout`. Throws std::bad_alloc.
  Array(const View& layout, Memory memory);

  const View& view() const { return view_; }
  /// From the first element to the last, gaps included.
  std::span<float> floats() const { return {view_.data, span_}; }
  bool margin_intact() const { return guarded_ == nullptr || guarded_->margin_intact(); }

  /// The order of the draws does not depend on the layout.
  template <class Draw>
  void fill(Draw draw) const {
    const int64_t width = view_.shape.back();
    const int64_t step = view_.strides.back();
    for_each_row(view_.shape, [&](const Index& row) {
      float* const first = &view_[row];
      for (int64_t x = 0; x < width; ++x) first[x * step] = draw();
    });
  }

 private:
  View view_;
  size_t span_ = 0;
  std::shared_ptr<void> aligned_;
  std::shared_ptr<GuardedBuffer> guarded_;
};

/// The layout of `count` adjacent floats.
inline View row_of(size_t count) { return {nullptr, {static_cast<int64_t>(count)}, {1}}; }

}  // namespace tilefold::cli
