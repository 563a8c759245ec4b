// A full store drops the plan that was used longest ago. But if a program cycles through more plans
// than fit, that is always the next one wanted. So the store keeps a record of each plan that it
// drops. If the plan is made again, and was last used before every settled plan, it comes back only
// as a visitor. Visitors share an eighth of the places, so the rest of the cycle stays in the
// store.
#include "ops/core/plan_cache.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <list>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "base/code_memory.hpp"

namespace tilefold::impl {

// A family is all the layers that have one signature.
struct PlanFamily {
  const std::string* signature = nullptr;
  ForkSafeLocks* locks = nullptr;
  int64_t owners = 0;
};

namespace {

// The bytes charged for a dropped plan's record. Such records get at most 1/16 of the limit.
constexpr size_t kRecordBytes = 192;

struct StoredPlan {
  StoredKey key;
  PlanOwner::Entry entry;
  CodeList code;
  size_t own_bytes;  // All but the code, which others may share.
};

// A prepared plan is kept for good. Settled and visiting plans count against the limit.
enum class Standing { prepared, settled, visiting, dropped };

struct PlanRecord;
using PlanRecords = std::list<PlanRecord>;
using PlanAddress = std::pair<uintptr_t, uint64_t>;  // The owner's identity, and a hash of the key.
using PlanIndex = std::multimap<PlanAddress, PlanRecords::iterator>;

struct PlanRecord {
  std::list<StoredPlan> plan;  // One, or none once it is dropped.
  Standing standing = Standing::dropped;
  uint64_t last_use = 0;
  int64_t keepers = 0;  // The owners that have prepared it.
  PlanIndex::iterator place{};
};

uint64_t hash_of(const PlanKey& key) {
  uint64_t hash = key.workers + (uint64_t(key.variant) << 16);
  for (const Tensor& tensor : key.tensors) {
    for (int axis = 0; axis < tensor.shape.rank; ++axis) {
      const uint64_t word = std::rotl(uint64_t(tensor.shape[axis]), 32) + tensor.strides[axis];
      hash = std::rotl(hash ^ word, 23) * 0x9e3779b97f4a7c15;
    }
  }
  return hash;
}

// An object of this class gives access to the one store, and holds its lock while it lives. Dropped
// plans are freed after the lock is released, because freeing code takes the same lock and
// unmapping is slow.
class PlanStore {
 public:
  using Record = PlanRecords::iterator;

  PlanFamily& join(std::string signature, ForkSafeLocks* locks) {
    auto& [key, family] = *state_.families.try_emplace(std::move(signature)).first;
    if (family.owners++ == 0) family = {&key, locks, 1};
    return family;
  }

  void leave(const PlanOwner* owner, PlanFamily* family, uintptr_t identity) {
    auto kept = state_.kept.lower_bound({reinterpret_cast<uintptr_t>(owner), 0});
    while (kept != state_.kept.end() && kept->first.first == reinterpret_cast<uintptr_t>(owner)) {
      if (--kept->second->keepers == 0) move(kept->second, Standing::settled);
      kept = state_.kept.erase(kept);
    }
    if (family == nullptr || --family->owners == 0) {
      auto place = state_.index.lower_bound({identity, 0});
      while (place != state_.index.end() && place->first.first == identity) forget(place++->second);
      if (family != nullptr) state_.families.erase(state_.families.find(*family->signature));
    }
    trim();
  }

  PlanOwner::Entry find(const PlanAddress& address, const PlanKey& key, const PlanOwner* keeper) {
    const auto record = record_at(address, [&](const PlanRecord& each) {
      return !each.plan.empty() && each.plan.front().key.matches(key);
    });
    if (!record) return nullptr;
    use(*record, keeper);
    return (*record)->plan.front().entry;
  }

  void add(const PlanAddress& address, std::list<StoredPlan>& plan, const PlanOwner* keeper) {
    const auto earlier =
        record_at(address, [](const PlanRecord& each) { return each.plan.empty(); });
    const auto record = earlier ? *earlier : new_record(address);
    const PlanRecords& settled = all(Standing::settled);
    const bool visits = earlier && !settled.empty() && record->last_use < settled.back().last_use;
    record->plan.swap(plan);
    move(record, visits ? Standing::visiting : Standing::settled);
    use(record, keeper);
    trim();
  }

  size_t set_limit(size_t bytes) {
    std::swap(state_.limit, bytes);
    trim();
    return bytes;
  }

 private:
  struct State {
    std::map<std::string, PlanFamily> families;
    PlanIndex index;
    std::array<PlanRecords, 4> by_standing;                  // The latest first.
    std::map<std::pair<uintptr_t, uintptr_t>, Record> kept;  // By the keeper and the record.
    uint64_t uses = 0;
    size_t bytes = 0;  // Of the plans that are settled or visiting.
    size_t limit = 32 << 20;
  };

  static State& state() {
    return made_once([] { return State(); });
  }

  PlanRecords& all(Standing standing) { return state_.by_standing[static_cast<size_t>(standing)]; }

  template <class Test>
  std::optional<Record> record_at(const PlanAddress& address, const Test& test) {
    auto place = state_.index.lower_bound(address);
    for (; place != state_.index.end() && place->first == address; ++place) {
      if (test(*place->second)) return place->second;
    }
    return std::nullopt;
  }

  Record new_record(const PlanAddress& address) {
    PlanRecords one(1);
    const auto record = one.begin();
    record->place = state_.index.emplace(address, record);
    all(Standing::dropped).splice(all(Standing::dropped).begin(), one);
    return record;
  }

  void use(Record record, const PlanOwner* keeper) {
    const std::pair both(reinterpret_cast<uintptr_t>(keeper),
                         reinterpret_cast<uintptr_t>(&*record));
    if (keeper != nullptr && state_.kept.try_emplace(both, record).second) ++record->keepers;
    move(record, record->keepers > 0 ? Standing::prepared : record->standing);
  }

  // Gives a record a standing, and makes it the most recently used of those that have it.
  void move(Record record, Standing to) {
    const auto counts = [](Standing standing) {
      return standing == Standing::settled || standing == Standing::visiting;
    };
    const Standing from = std::exchange(record->standing, to);
    all(to).splice(all(to).begin(), all(from), record);
    if (counts(to) && !counts(from)) count_in(record->plan.front());
    if (counts(from) && !counts(to)) count_out(record->plan.front());
    if (to == Standing::dropped) {
      dropped_.splice(dropped_.end(), record->plan);
    } else {
      record->last_use = ++state_.uses;
    }
  }

  void count_in(const StoredPlan& plan) {
    state_.bytes += plan.own_bytes;
    for (const auto& code : plan.code) {
      if (code->uses_in_cache++ == 0) state_.bytes += code->bytes_held();
    }
  }

  void count_out(const StoredPlan& plan) {
    state_.bytes -= plan.own_bytes;
    for (const auto& code : plan.code) {
      if (--code->uses_in_cache == 0) state_.bytes -= code->bytes_held();
    }
  }

  void forget(Record record) {
    move(record, Standing::dropped);
    state_.index.erase(record->place);
    all(Standing::dropped).erase(record);
  }

  Record next_to_drop() {
    PlanRecords& settled = all(Standing::settled);
    PlanRecords& visiting = all(Standing::visiting);
    const bool is_visitor =
        visiting.size() > settled.size() / 7 ||
        (!visiting.empty() && visiting.back().last_use < settled.back().last_use);
    return std::prev((is_visitor ? visiting : settled).end());
  }

  void trim() {
    PlanRecords& dropped = all(Standing::dropped);
    for (;; move(next_to_drop(), Standing::dropped)) {
      while (dropped.size() * kRecordBytes > state_.limit / 16) forget(std::prev(dropped.end()));
      if (state_.bytes + dropped.size() * kRecordBytes <= state_.limit) return;
    }
  }

  State& state_ = state();
  std::list<StoredPlan> dropped_;
  std::lock_guard<std::mutex> lock_{ForkSafeLocks::global().quick};
};

// Empties the store when the library is unloaded. Reorder's plans have no layer to free them.
[[gnu::destructor]] void empty_the_plan_store() { set_cache_limit(set_cache_limit(0)); }

}  // namespace

StoredKey::StoredKey(const PlanKey& key)
    : tensors_(key.tensors.begin(), key.tensors.end()),
      operands_(key.operands.begin(), key.operands.end()),
      prologue_operands_(key.prologue_operands.begin(), key.prologue_operands.end()),
      workers_(key.workers),
      variant_(key.variant) {}

bool StoredKey::matches(const PlanKey& key) const {
  return workers_ == key.workers && variant_ == key.variant &&
         std::ranges::equal(tensors_, key.tensors, &Tensor::is_like) &&
         std::ranges::equal(operands_, key.operands, &Tensor::is_like) &&
         std::ranges::equal(prologue_operands_, key.prologue_operands, &Tensor::is_like);
}

size_t set_cache_limit(size_t bytes) { return PlanStore().set_limit(bytes); }

PlanOwner::~PlanOwner() { PlanStore().leave(this, family_, identity()); }

uintptr_t PlanOwner::identity() const {
  return family_ != nullptr ? reinterpret_cast<uintptr_t>(family_)
                            : reinterpret_cast<uintptr_t>(this);
}

void PlanOwner::join(const Signature& signature) {
  family_ = &PlanStore().join(signature.bytes(), locks_);
  locks_ = family_->locks;
}

PlanOwner::Entry PlanOwner::look_up(const PlanKey& key, Keep keep) const {
  const PlanAddress address(identity(), hash_of(key));
  return PlanStore().find(address, key, keep == Keep::for_good ? this : nullptr);
}

PlanOwner::Entry PlanOwner::make_once(const PlanKey& key, Keep keep,
                                      const std::function<Entry()>& make) const {
  const std::lock_guard making(locks_->slow);  // Calls whose plans exist do not wait for this.
  if (Entry entry = look_up(key, keep)) return entry;
  const KernelFloatMode mode;  // The caller's rounding must not reach plans or kernels.
  CodeList code;
  const CodeCollector collector(code);
  const int64_t before = plan_bytes_made();
  Entry entry = make();
  const size_t bytes = plan_bytes_made() - before + bytes_of(code) + kPlanOverheadBytes +
                       key.operands.size_bytes() + key.prologue_operands.size_bytes();
  std::list<StoredPlan> plan;
  plan.push_back({StoredKey(key), entry, std::move(code), bytes});
  PlanStore().add({identity(), hash_of(key)}, plan, keep == Keep::for_good ? this : nullptr);
  return entry;
}

}  // namespace tilefold::impl
