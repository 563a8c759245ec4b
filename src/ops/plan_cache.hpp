// What a layer has made for the calls that it has seen. Many threads may use it at once.
#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "base/float_mode.hpp"
#include "base/fork_safe_locks.hpp"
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

template <class Entry>
class PlanCache {
 public:
  // Calls `make` if there is no entry for the key, and else allocates nothing. An entry lives on
  // for as long as a call holds it.
  template <class Make>
  std::shared_ptr<const Entry> find(const PlanKey& key, Keep keep, const Make& make) const {
    if (auto entry = look_up(key, keep)) return entry;

    const std::lock_guard making(locks_.slow);  // Calls that are ready go on meanwhile.
    if (auto entry = look_up(key, keep)) return entry;
    const KernelFloatMode mode;  // The caller's rounding must not reach plans or kernels.
    Record record{{key.tensors.begin(), key.tensors.end()},
                  {key.operands.begin(), key.operands.end()},
                  key.workers,
                  key.variant,
                  std::make_shared<const Entry>(make())};
    const std::lock_guard lock(locks_.quick);
    std::list<Record>& keeper = keep == Keep::for_good ? prepared_ : recent_;
    keeper.push_front(std::move(record));
    if (recent_.size() > kMostRecent) recent_.pop_back();
    return keeper.front().entry;
  }

 private:
  static constexpr size_t kMostRecent = 32;

  struct Record {
    std::vector<Tensor> tensors;
    std::vector<Tensor> operands;
    int workers;
    int variant;
    std::shared_ptr<const Entry> entry;
  };

  std::shared_ptr<const Entry> look_up(const PlanKey& key, Keep keep) const {
    const auto serves = [&](const Record& record) {
      return record.workers == key.workers && record.variant == key.variant &&
             std::ranges::equal(record.tensors, key.tensors, &Tensor::is_like) &&
             std::ranges::equal(record.operands, key.operands, &Tensor::is_like);
    };
    const std::lock_guard lock(locks_.quick);
    auto place = std::ranges::find_if(prepared_, serves);
    if (place != prepared_.end()) return place->entry;
    place = std::ranges::find_if(recent_, serves);
    if (place == recent_.end()) return nullptr;
    std::list<Record>& keeper = keep == Keep::for_good ? prepared_ : recent_;
    keeper.splice(keeper.begin(), recent_, place);
    return place->entry;
  }

  ForkSafeLocks& locks_ = ForkSafeLocks::next();
  mutable std::list<Record> prepared_;
  mutable std::list<Record> recent_;  // The latest first.
};

}  // namespace tilefold::impl
