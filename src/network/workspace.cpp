#include "network/workspace.hpp"

namespace tilefold::impl::network {
namespace {

constexpr int64_t kMostScratchBytes = 64 << 20;
constexpr int kMostSmallCalls = 64;

constinit KeptBuffer common_buffer;
constinit std::atomic<int64_t> common_bytes = 0;
constinit std::atomic<int> small_calls = 0;  // In a row, and each with under a quarter of that.

}  // namespace

void KeptBuffer::put(std::unique_ptr<Buffer> buffer) {
  while (buffer) {
    const int64_t bytes = buffer->size();
    buffer.reset(buffer_.exchange(buffer.release()));
    if (buffer && buffer->size() <= bytes) return;
  }
}

Workspace::~Workspace() { common_buffer.take(); }

void Workspace::reserve(int64_t bytes) {
  if (bytes <= kMostScratchBytes) {
    const ScratchLease reserved(bytes);
    return;
  }
  std::unique_ptr<Buffer> buffer = reserved_.take();
  const bool suffices = buffer && buffer->size() >= bytes;
  reserved_.put(std::move(buffer));
  if (!suffices) reserved_.put(std::make_unique<Buffer>(bytes));
}

Workspace::Lease::Lease(Workspace& workspace, int64_t bytes) {
  if (bytes >= common_bytes / 4) {
    small_calls = 0;
  } else if (++small_calls >= kMostSmallCalls) {
    common_bytes = 0;
    common_buffer.take();
  }
  if (bytes <= kMostScratchBytes) {
    small_.emplace(bytes);
    return;
  }
  keeper_ = &workspace.reserved_;
  large_ = keeper_->take();
  if (large_ && large_->size() >= bytes) return;
  keeper_->put(std::move(large_));
  keeper_ = &common_buffer;
  large_ = keeper_->take();
  if (large_ && large_->size() >= bytes) return;
  large_.reset();  // So that the two never exist at once.
  large_ = std::make_unique<Buffer>(bytes);
  common_bytes = bytes;
}

Workspace::Lease::~Lease() {
  if (large_) keeper_->put(std::move(large_));
}

}  // namespace tilefold::impl::network
