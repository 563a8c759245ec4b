// Shares many small items of work out as tasks of a useful size.
#pragma once

#include "ops/core/scratch.hpp"

namespace tilefold::impl::norm {

// Fewer values than this are not worth waking a thread for, or making a task of.
inline constexpr int64_t kValuesOfTask = 32 << 10;

inline int workers_for(int64_t values, const Resources& resources) {
  return static_cast<int>(
      std::clamp<int64_t>(values / kValuesOfTask, 1, resources.executor.workers));
}

// Calls work(a worker's scratch, item) for each of `count` items, which have `values` in all.
template <class Work>
void for_each_item(const Scratch& scratch, const Team& team, std::byte* shared, int64_t count,
                   int64_t values, const Work& work) {
  if (count == 0) return;
  const int64_t per_task = ceil_div(kValuesOfTask, ceil_div(values, count));
  scratch.for_each_task(team, shared, ceil_div(count, per_task), [&](std::byte* own, int64_t task) {
    const Range items = nth_block(count, per_task, task);
    for (int64_t i = items.begin; i < items.end; ++i) work(own, i);
  });
}

}  // namespace tilefold::impl::norm
