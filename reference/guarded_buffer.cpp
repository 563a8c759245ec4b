#include "reference/guarded_buffer.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <new>
#include <utility>

#include "reference/pages.hpp"

namespace tilefold::reference {
namespace {

// Hands out inaccessible memory, and keeps the pages of the last few small mappings: faulting them
// in again would take as long as all the rest of a small check.
class Mappings {
 public:
  ~Mappings() { std::ranges::for_each(idle_, unmap); }

  std::span<std::byte> take(size_t bytes) {
    if (bytes <= kLargestKept) bytes = std::bit_ceil(bytes);
    for (std::span<std::byte>& mapping : idle_) {
      if (mapping.size() == bytes) return std::exchange(mapping, {});
    }
    // Moving a guard page splits a huge page, so only a large buffer gains by them.
    return reserve_pages(bytes, bytes > kLargestKept);
  }

  void give_back(std::span<std::byte> mapping) {
    if (mapping.size() <= kLargestKept && forbid_access(mapping)) {
      // The idle mappings are kept newest first. The others move up to the first gap, or the oldest
      // drops out.
      for (size_t i = 0; i < idle_.size() && !mapping.empty(); ++i) std::swap(idle_[i], mapping);
    }
    unmap(mapping);
  }

 private:
  static constexpr size_t kLargestKept = 16 << 20;

  static void unmap(std::span<std::byte> mapping) {
    if (!mapping.empty()) release_pages(mapping);
  }

  std::array<std::span<std::byte>, 32> idle_;
};

thread_local Mappings mappings;

}  // namespace

GuardedBuffer::GuardedBuffer(size_t bytes, Edge guarded) {
  const size_t page = page_size();
  if (bytes > SIZE_MAX - 3 * page) throw std::bad_alloc();
  const size_t usable = (bytes + page - 1) / page * page;
  mapping_ = mappings.take(usable + 2 * page);
  const std::span<std::byte> inside = mapping_.subspan(page, usable);
  if (usable > 0 && !allow_access(inside)) {
    mappings.give_back(mapping_);
    throw std::bad_alloc();
  }
  std::memset(inside.data(), static_cast<int>(kPoisonByte), usable);
  bytes_ = guarded == Edge::end ? inside.last(bytes) : inside.first(bytes);
  margin_ = guarded == Edge::end ? inside.first(usable - bytes) : inside.last(usable - bytes);
}

GuardedBuffer::~GuardedBuffer() { mappings.give_back(mapping_); }

bool GuardedBuffer::margin_intact() const { return is_poison(margin_); }

}  // namespace tilefold::reference
