#include "ops/plan_cache.hpp"

#include <algorithm>
#include <bit>
#include <list>
#include <map>
#include <utility>
#include <vector>

namespace tilefold::impl {
namespace {

// For a record, its driver, and those of their arrays that no problem makes large.
constexpr size_t kPlanOverheadBytes = 8 << 10;

struct PlanRecord;
using PlanRecords = std::list<PlanRecord>;
using PlanAddress = std::pair<uintptr_t, uint64_t>;  // The owner, and a hash of the key.
using PlanIndex = std::multimap<PlanAddress, PlanRecords::iterator>;

struct PlanRecord {
  std::vector<Tensor> tensors;
  std::vector<Tensor> operands;
  int workers;
  int variant;
  std::shared_ptr<const void> entry;
  size_t bytes;
  Keep keep;
  PlanIndex::iterator place{};

  bool serves(const PlanKey& key) const {
    return workers == key.workers && variant == key.variant &&
           std::ranges::equal(tensors, key.tensors, &Tensor::is_like) &&
           std::ranges::equal(operands, key.operands, &Tensor::is_like);
  }
};

PlanAddress address_of(const PlanOwner* owner, const PlanKey& key) {
  uint64_t hash = key.workers + (uint64_t(key.variant) << 16);
  for (const Tensor& tensor : key.tensors) {
    for (int axis = 0; axis < tensor.shape.rank; ++axis) {
      const uint64_t word = std::rotl(uint64_t(tensor.shape[axis]), 32) + tensor.strides[axis];
      hash = std::rotl(hash ^ word, 23) * 0x9e3779b97f4a7c15;
    }
  }
  return {reinterpret_cast<uintptr_t>(owner), hash};
}

// Holds the store's lock. What it drops is freed after that is released, since unmapping is slow.
class PlanStore {
 public:
  std::shared_ptr<const void> find(const PlanAddress& address, const PlanKey& key, Keep keep) {
    auto place = state_.index.lower_bound(address);
    for (; place != state_.index.end() && place->first == address; ++place) {
      const auto record = place->second;
      if (!record->serves(key)) continue;
      if (record->keep == Keep::while_recent) put(take(record), keep);
      return record->entry;
    }
    return nullptr;
  }

  void add(const PlanAddress& address, PlanRecords one) {
    one.front().place = state_.index.emplace(address, one.begin());
    const Keep keep = one.front().keep;
    put(std::move(one), keep);
    trim();
  }

  void drop_all_of(uintptr_t owner) {
    auto place = state_.index.lower_bound({owner, 0});
    while (place != state_.index.end() && place->first.first == owner) drop(place++->second);
  }

  size_t set_limit(size_t bytes) {
    std::swap(state_.limit, bytes);
    trim();
    return bytes;
  }

 private:
  struct State {
    PlanIndex index;
    PlanRecords prepared;
    PlanRecords recent;  // The latest first.
    size_t bytes = 0;    // Of those.
    size_t limit = 32 << 20;
  };

  static State& state() {
    return made_once([] { return State(); });
  }

  PlanRecords& list_for(Keep keep) {
    return keep == Keep::for_good ? state_.prepared : state_.recent;
  }

  PlanRecords take(PlanRecords::iterator record) {
    if (record->keep == Keep::while_recent) state_.bytes -= record->bytes;
    PlanRecords one;
    one.splice(one.end(), list_for(record->keep), record);
    return one;
  }

  void put(PlanRecords one, Keep keep) {
    one.front().keep = keep;
    if (keep == Keep::while_recent) state_.bytes += one.front().bytes;
    list_for(keep).splice(list_for(keep).begin(), one);
  }

  void drop(PlanRecords::iterator record) {
    state_.index.erase(record->place);
    dropped_.splice(dropped_.end(), take(record));
  }

  void trim() {
    while (state_.bytes > state_.limit) drop(std::prev(state_.recent.end()));
  }

  State& state_ = state();
  PlanRecords dropped_;
  std::lock_guard<std::mutex> lock_{ForkSafeLocks::global().quick};
};

// Reorder's plans have no layer to free them before dlclose.
[[gnu::destructor]] void empty_the_plan_store() { set_cache_limit(set_cache_limit(0)); }

}  // namespace

size_t set_cache_limit(size_t bytes) { return PlanStore().set_limit(bytes); }

PlanOwner::~PlanOwner() { PlanStore().drop_all_of(reinterpret_cast<uintptr_t>(this)); }

std::shared_ptr<const void> PlanOwner::look_up(const PlanKey& key, Keep keep) const {
  const PlanAddress address = address_of(this, key);
  return PlanStore().find(address, key, keep);
}

void PlanOwner::add(const PlanKey& key, Keep keep, std::shared_ptr<const void> entry,
                    int64_t bytes) const {
  PlanRecords one;
  one.push_back({{key.tensors.begin(), key.tensors.end()},
                 {key.operands.begin(), key.operands.end()},
                 key.workers,
                 key.variant,
                 std::move(entry),
                 bytes + kPlanOverheadBytes + key.operands.size_bytes(),
                 keep});
  PlanStore().add(address_of(this, key), std::move(one));
}

}  // namespace tilefold::impl
