// Aligned buffers, and the count of bytes by which the cache weighs a plan.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

namespace tilefold::impl {

constexpr int64_t kHugePageBytes = 2 << 20;

// Owns uninitialised memory that starts on a cache line. A large buffer lies on huge pages.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t bytes);

  int64_t size() const { return size_; }
  std::byte* bytes() const { return block_ ? block_.get() + offset_ : nullptr; }
  float* floats() const { return reinterpret_cast<float*>(bytes()); }

 private:
  struct Free {
    void operator()(std::byte* data) const { std::free(data); }
  };
  std::unique_ptr<std::byte, Free> block_;
  int64_t offset_ = 0;
  int64_t size_ = 0;
};

// A running total of the bytes that this thread has allocated for plans' tables. The cache weighs a
// plan by its code, and by how much this total rose while the plan was made.
int64_t& plan_bytes_made();

template <class Vector>
int64_t bytes_of(const Vector& vector) {
  return static_cast<int64_t>(vector.capacity() * sizeof(vector[0]));
}

}  // namespace tilefold::impl
