#pragma once

#include <cstdint>
#include <optional>

namespace tilefold::impl::conv {

// Kernels know their sizes when generated. A range that is cut into blocks therefore needs two:
// one for the whole blocks and one for a shorter last block.
template <class T>
class BySize {
 public:
  template <class Make>
  BySize(int64_t total, int64_t block, const Make& make)
      : size_(block < total ? block : total), whole_(make(size_)) {
    if (total % size_ != 0) last_.emplace(make(total % size_));
  }
  BySize() = default;

  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a size is one of the two.
  const T& operator[](int64_t size) const { return size == size_ ? *whole_ : *last_; }

 private:
  int64_t size_ = 0;
  std::optional<T> whole_;
  std::optional<T> last_;
};

}  // namespace tilefold::impl::conv
