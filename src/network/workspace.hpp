// The memory for the calls of a network whose callers bring none.
//
// Up to 64 MiB it is the library's scratch, which is never given back. Touching fresh pages takes
// longer than a cheap step does, so one larger buffer is kept too, for all networks. That goes with
// any network, or once many calls in a row have needed far less.
#pragma once

#include <atomic>
#include <optional>

#include "base/scratch_lease.hpp"

namespace tilefold::impl::network {

// Keeps one buffer between calls. It has no lock, since a fork could leave one held.
class KeptBuffer {
 public:
  ~KeptBuffer() { delete buffer_.load(); }

  std::unique_ptr<Buffer> take() { return std::unique_ptr<Buffer>(buffer_.exchange(nullptr)); }

  // Of two, it keeps the larger.
  void put(std::unique_ptr<Buffer> buffer);

 private:
  std::atomic<Buffer*> buffer_ = nullptr;
};

class Workspace {
 public:
  Workspace() = default;
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  // After this, a lease of so many bytes allocates nothing unless another is held.
  void reserve(int64_t bytes);

  class Lease {
   public:
    Lease(Workspace& workspace, int64_t bytes);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    std::byte* bytes() const { return small_ ? small_->bytes() : large_->bytes(); }

   private:
    std::optional<ScratchLease> small_;
    std::unique_ptr<Buffer> large_;
    KeptBuffer* keeper_ = nullptr;
  };

 private:
  KeptBuffer reserved_;  // It is this network's own, so that nothing takes it away.
};

}  // namespace tilefold::impl::network
