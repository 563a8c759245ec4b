// The plan cache keeps the plans, with their code, that layers have made for earlier calls. All
// layers share one bounded store, and equal layers share their plans in it. Many threads may use it
// at once.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/float_mode.hpp"
#include "base/fork_safe_locks.hpp"
#include "base/memory.hpp"
#include "base/tensor.hpp"
#include "ops/core/signature.hpp"

namespace tilefold::impl {

// The parts of a call that its plan depends on. The tensors' data pointers are ignored.
struct PlanKey {
  std::span<const Tensor> tensors;
  std::span<const Tensor> operands{};
  int workers = 1;
  int variant = 0;  // Whatever else sways the plan, such as the pass.
  std::span<const Tensor> prologue_operands{};
};

// A key with its own copies of the tensors.
class StoredKey {
 public:
  explicit StoredKey(const PlanKey& key);

  bool matches(const PlanKey& key) const;

 private:
  std::vector<Tensor> tensors_;
  std::vector<Tensor> operands_;
  std::vector<Tensor> prologue_operands_;
  int workers_;
  int variant_;
};

// The bytes charged for a plan object, with those of its arrays that are small for every problem.
constexpr int64_t kPlanOverheadBytes = 8 << 10;

enum class Keep { while_recent, for_good };

// Limits the bytes of the plans that are not kept for good, and gives the previous limit.
size_t set_cache_limit(size_t bytes);

struct PlanFamily;

// One layer's handle on the store. A plan is freed with the last layer that shares it.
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
  uintptr_t identity() const;  // It is equal among the layers that share their plans.

 private:
  PlanFamily* family_ = nullptr;  // Null if the layer shares its plans with no other.
  ForkSafeLocks* locks_ = &ForkSafeLocks::next();
};

template <class Entry>
class PlanCache {
 public:
  // Makes this cache share its entries with every other that gives equal parts. Call it before the
  // first `find`. An entry must then depend only on those parts and its key, and must not refer to
  // its layer.
  template <class... Parts>
  void share_among_equal(const Parts&... parts) {
    owner_.join(Signature(parts...));
  }

  // Gives the entry for the key. If there is none, it calls `make`, which gives a smart pointer.
  // Finding an entry allocates only when it is to be kept for good. An entry that the store drops
  // lives on for as long as a call holds it.
  template <class Make>
  std::shared_ptr<const Entry> find(const PlanKey& key, Keep keep, const Make& make) const {
    PlanOwner::Entry entry = owner_.look_up(key, keep);
    if (!entry) entry = owner_.make_once(key, keep, [&]() -> PlanOwner::Entry { return make(); });
    return std::static_pointer_cast<const Entry>(std::move(entry));
  }

  uintptr_t identity() const { return owner_.identity(); }

 private:
  PlanOwner owner_;
};

}  // namespace tilefold::impl
