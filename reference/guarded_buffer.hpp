// Memory in which a stray access faults or shows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace tilefold::reference {

/// Poison marks memory that was never written. Each byte is 0xFF, which makes a float NaN.
inline constexpr uint32_t kPoison = 0xFFFFFFFF;
inline constexpr std::byte kPoisonByte{0xFF};

inline bool is_poison(std::span<const std::byte> bytes) {
  return bytes.empty() || (bytes[0] == kPoisonByte &&
                           std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

/// Poisoned bytes between two inaccessible pages. One edge touches its page; the margin that is
/// left at the other edge is poisoned too.
class GuardedBuffer {
 public:
  enum class Edge : uint8_t { start, end };

  /// Throws std::bad_alloc.
  explicit GuardedBuffer(size_t bytes, Edge guarded = Edge::end);
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;
  ~GuardedBuffer();

  std::span<std::byte> bytes() const { return bytes_; }
  float* floats() const { return reinterpret_cast<float*>(bytes_.data()); }

  /// Whether the margin still holds its poison.
  bool margin_intact() const;

 private:
  std::span<std::byte> mapping_;
  std::span<std::byte> bytes_;
  std::span<std::byte> margin_;
};

}  // namespace tilefold::reference
