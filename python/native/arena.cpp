#include "arena.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <string>
#include <utility>

#include "tilefold/tilefold.hpp"

namespace tilefold::python {
namespace {

constexpr size_t kLineBytes = 64;
constexpr size_t kHugePageBytes = size_t{2} << 20;
constexpr size_t kMostKeptBytes = size_t{64} << 20;

thread_local Arena::Memory kept;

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

Arena::Arena(size_t bytes) : memory_(std::exchange(kept, {})) {
  if (bytes > memory_.bytes) {
    memory_ = {};
    bytes = rounded_up(bytes, kHugePageBytes);
    memory_.start.reset(std::aligned_alloc(kHugePageBytes, bytes));
    if (!memory_.start) {
      throw Error(TILEFOLD_OUT_OF_MEMORY,
                  "out of memory for the tensors between layers, which take " +
                      std::to_string(bytes) + " bytes");
    }
    memory_.bytes = bytes;
    madvise(memory_.start.get(), bytes, MADV_HUGEPAGE);  // Only a wish.
  }
}

Arena::~Arena() {
  if (memory_.bytes <= kMostKeptBytes) kept = std::move(memory_);
}

}  // namespace tilefold::python
