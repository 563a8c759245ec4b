#include "arena.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string>

#include "tilefold/tilefold.hpp"

namespace tilefold::python {
namespace {

constexpr size_t kLineBytes = 64;
constexpr size_t kHugePageBytes = size_t{2} << 20;
constexpr size_t kMostKeptBytes = size_t{64} << 20;

struct KeptMemory {
  std::unique_ptr<void, decltype(&std::free)> start{nullptr, std::free};
  size_t bytes = 0;
};

thread_local KeptMemory kept;

size_t rounded_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

}  // namespace

size_t Placement::add(size_t bytes) {
  bytes = rounded_up(std::max<size_t>(bytes, 1), kLineBytes);
  size_t begin = 0;
  auto next = blocks_.begin();
  for (; next != blocks_.end() && next->begin - begin < bytes; ++next) begin = next->end;
  blocks_.insert(next, {begin, begin + bytes});
  peak_ = std::max(peak_, begin + bytes);
  return begin;
}

void Placement::remove(size_t offset) {
  std::erase_if(blocks_, [&](const Block& block) { return block.begin == offset; });
}

Arena::Arena(size_t bytes) {
  if (bytes > kept.bytes) {
    kept = {};
    bytes = rounded_up(bytes, kHugePageBytes);
    kept.start.reset(std::aligned_alloc(kHugePageBytes, bytes));
    if (!kept.start) {
      throw Error(TILEFOLD_OUT_OF_MEMORY,
                  "out of memory for the tensors between layers, which take " +
                      std::to_string(bytes) + " bytes");
    }
    kept.bytes = bytes;
    madvise(kept.start.get(), bytes, MADV_HUGEPAGE);  // Only a wish.
  }
  start_ = static_cast<std::byte*>(kept.start.get());
}

Arena::~Arena() {
  if (kept.bytes > kMostKeptBytes) kept = {};
}

}  // namespace tilefold::python
