#include "base/scratch_lease.hpp"

#include <array>
#include <atomic>

#include "base/arithmetic.hpp"

namespace tilefold::impl {
namespace {

// The buffers that no call is using. The shelf has no lock, since a fork could leave one held.
struct Shelf {
  std::array<std::atomic<Buffer*>, 64> places{};
  ~Shelf() {
    for (std::atomic<Buffer*>& place : places) delete place.exchange(nullptr);
  }
} shelf;

}  // namespace

ScratchLease::ScratchLease(int64_t bytes) {
  for (std::atomic<Buffer*>& place : shelf.places) {
    buffer_.reset(place.exchange(nullptr));  // Frees the previous one, which was too small.
    if (buffer_ && buffer_->size() >= bytes) return;
  }
  // A huge page is contiguous in L2, where small pages would collide at random.
  buffer_ = std::make_unique<Buffer>(round_up(bytes, kHugePageBytes));
}

ScratchLease::~ScratchLease() {
  Buffer* buffer = buffer_.release();
  for (std::atomic<Buffer*>& place : shelf.places) {
    Buffer* vacant = nullptr;
    if (place.compare_exchange_strong(vacant, buffer)) return;
  }
  delete buffer;
}

}  // namespace tilefold::impl
