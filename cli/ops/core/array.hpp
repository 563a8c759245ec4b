// Tensors that own their memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "cli/benchdnn/layout.hpp"
#include "reference/guarded_buffer.hpp"
#include "reference/random.hpp"
#include "reference/view.hpp"

namespace tilefold::cli {

enum class Memory : uint8_t {
  aligned,  // It is zeroed, and aligned to 64 bytes.
  guarded,  // It is poisoned, and ends at a guard page.
};

/// A tensor of any type and layout. Copies share the memory.
class Array {
 public:
  using Draw = std::function<double(const Index&, Random&)>;

  Array() = default;
  /// Throws std::bad_alloc.
  Array(const Format& format, Memory memory);
  /// Fills it with draws, each rounded to the type. The values do not depend on the layout.
  Array(const Format& format, Memory memory, uint64_t seed, const Draw& draw);

  const Format& format() const { return format_; }
  std::byte* data() const { return bytes_.data(); }
  std::span<std::byte> bytes() const { return bytes_; }
  bool margin_intact() const { return guarded_ == nullptr || guarded_->margin_intact(); }

  /// An element's own bytes, and its value.
  std::span<std::byte> element(const Index& index) const;
  double at(const Index& index) const;

  /// The values as the reference reads them: the memory itself if it is f32 without blocks, and
  /// otherwise a copy of the draws in f32.
  const View& view() const { return view_; }

  /// That view's values in f32, in an order such as "axb". They are copied unless they lie so
  /// already.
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
