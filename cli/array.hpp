// Tensors that own their memory, and the pseudo-random values that fill them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "cli/guarded_buffer.hpp"
#include "cli/layout.hpp"
#include "cli/view.hpp"

namespace tilefold::cli {

/// The same sequence on every platform, unlike the standard distributions.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  /// One of many unrelated sequences for each seed.
  static Random stream(uint64_t seed, uint64_t number) {
    uint64_t state = (number + (seed << 48)) * 0x9E3779B97F4A7C15U;
    state = (state ^ state >> 32) * 0xBF58476D1CE4E5B9U;
    return Random(state ^ state >> 32);
  }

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
    return static_cast<float>(value + static_cast<int64_t>(value >= 0));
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
  using Draw = std::function<double(const Index&, Random&)>;

  Array() = default;
  /// Throws std::bad_alloc.
  Array(const Format& format, Memory memory);
  /// Filled with draws, each rounded to the type. They do not depend on the layout.
  Array(const Format& format, Memory memory, uint64_t seed, const Draw& draw);

  const Format& format() const { return format_; }
  std::byte* data() const { return bytes_.data(); }
  std::span<std::byte> bytes() const { return bytes_; }
  bool margin_intact() const { return guarded_ == nullptr || guarded_->margin_intact(); }

  /// An element's own bytes, and its value.
  std::span<std::byte> element(const Index& index) const;
  double at(const Index& index) const;

  /// For the reference: the memory itself if it is f32 without blocks, else the draws in f32.
  const View& view() const { return view_; }

  /// That view's values in f32 and in an order such as "axb": a copy, unless they are so already.
  Array in_order(const std::string& order) const;

 private:
  Format format_;
  std::span<std::byte> bytes_;
  std::shared_ptr<void> aligned_;
  std::shared_ptr<GuardedBuffer> guarded_;
  View view_;
  std::shared_ptr<Array> draws_;
};

}  // namespace tilefold::cli
