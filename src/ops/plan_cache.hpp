// The plans and code that layers have made for the calls that they have seen. All layers share one
// store, which drops what was used longest ago. Many threads may use it at once.
#pragma once

#include <memory>
#include <span>

#include "base/float_mode.hpp"
#include "base/fork_safe_locks.hpp"
#include "base/memory.hpp"
#include "base/tensor.hpp"

namespace tilefold::impl {

// All of a call that its plan depends on. Of the tensors, that is all but their data.
struct PlanKey {
  std::span<const Tensor> tensors;
  std::span<const Tensor> operands{};
  int workers = 1;
  int variant = 0;  // The layer's own distinction, such as the pass.
};

enum class Keep { while_recent, for_good };

// Bounds the bytes of all that is not kept for good, and gives the bound that held before.
size_t set_cache_limit(size_t bytes);

// One layer's entries in the store, which go when it does.
class PlanOwner {
 public:
  PlanOwner() = default;
  ~PlanOwner();
  PlanOwner(const PlanOwner&) = delete;
  PlanOwner& operator=(const PlanOwner&) = delete;

  std::shared_ptr<const void> look_up(const PlanKey& key, Keep keep) const;
  void add(const PlanKey& key, Keep keep, std::shared_ptr<const void> entry, int64_t bytes) const;
};

template <class Entry>
class PlanCache {
 public:
  // Calls `make` if there is no entry for the key, and else allocates nothing. An entry lives on
  // for as long as a call holds it.
  template <class Make>
  std::shared_ptr<const Entry> find(const PlanKey& key, Keep keep, const Make& make) const {
    std::shared_ptr<const void> entry = owner_.look_up(key, keep);
    if (!entry) {
      const std::lock_guard making(locks_.slow);  // Calls that are ready go on meanwhile.
      entry = owner_.look_up(key, keep);
      if (!entry) {
        const KernelFloatMode mode;  // The caller's rounding must not reach plans or kernels.
        const int64_t before = plan_bytes_made();
        entry = std::make_shared<const Entry>(make());
        owner_.add(key, keep, entry, plan_bytes_made() - before);
      }
    }
    return std::static_pointer_cast<const Entry>(std::move(entry));
  }

 private:
  PlanOwner owner_;
  ForkSafeLocks& locks_ = ForkSafeLocks::next();
};

}  // namespace tilefold::impl
