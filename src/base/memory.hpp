#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>

namespace tilefold::impl {

// Uninitialised memory on a cache line; when large, on huge pages.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t bytes);

  int64_t size() const { return size_; }
  std::byte* bytes() const { return data_.get(); }
  float* floats() const { return reinterpret_cast<float*>(data_.get()); }

 private:
  struct Free {
    void operator()(std::byte* data) const { std::free(data); }
  };
  std::unique_ptr<std::byte, Free> data_;
  int64_t size_ = 0;
};

// Machine code, on pages that are never writable and executable at once.
class CodeMemory {
 public:
  explicit CodeMemory(std::span<const uint8_t> code);
  ~CodeMemory();
  CodeMemory(const CodeMemory&) = delete;
  CodeMemory& operator=(const CodeMemory&) = delete;

  uint8_t* start() const { return start_; }

 private:
  uint8_t* start_;
  size_t size_;
};

}  // namespace tilefold::impl
