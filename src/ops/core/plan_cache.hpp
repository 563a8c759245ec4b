// The plans and code that layers have made for the calls that they have seen. All layers share one
// bounded store, and equal layers share their plans in it. Many threads may use it at once.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "base/float_mode.hpp"
#include "base/fork_safe_locks.hpp"
#include "base/memory.hpp"
#include "base/tensor.hpp"
#include "ops/core/signature.hpp"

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

struct PlanFamily;

// One layer's part in the store. Its plans go with the last layer that shares them.
class PlanOwner {
 public:
  using Entry = std::shared_ptr<const void>;

  PlanOwner() = default;
  ~PlanOwner();
  PlanOwner(const PlanOwner&) = delete;
  PlanOwner& operator=(const PlanOwner&) = delete;

  void join(const Signature& signature);
  Entry look_up(const PlanKey& key, Keep keep) const;
  Entry make_once(const PlanKey& key, Keep keep, const std::function<Entry()>& make) const;

 private:
  uintptr_t identity() const;

  PlanFamily* family_ = nullptr;  // None if it shares with no other.
  ForkSafeLocks* locks_ = &ForkSafeLocks::next();
};

template <class Entry>
class PlanCache {
 public:
  // Shares entries with every cache that gives equal parts, before its first use. An entry must
  // then depend on nothing but those and its key, and refer to nothing of its layer's.
  template <class... Parts>
  void share_among_equal(const Parts&... parts) {
    owner_.join(Signature(parts...));
  }

  // Calls `make`, which gives a smart pointer, if there is no entry for the key. Otherwise it
  // allocates only to keep one for good. An entry lives on for as long as a call holds it.
  template <class Make>
  std::shared_ptr<const Entry> find(const PlanKey& key, Keep keep, const Make& make) const {
    PlanOwner::Entry entry = owner_.look_up(key, keep);
    if (!entry) entry = owner_.make_once(key, keep, [&]() -> PlanOwner::Entry { return make(); });
    return std::static_pointer_cast<const Entry>(std::move(entry));
  }

 private:
  PlanOwner owner_;
};

}  // namespace tilefold::impl
