// The plan of every operation that reduces along some axes and then maps each value, as softmax and
// the norms do. It takes care of layouts, types, staging, threads and long sums, and the operation
// gives only its rounds. The bits depend on neither the layouts nor the number of workers.
#pragma once

#include <memory>
#include <span>

#include "base/cpu.hpp"
#include "ops/core/flat_axes.hpp"
#include "ops/core/plan.hpp"
#include "ops/core/reduce_map/round.hpp"

namespace tilefold::impl::reduce_map {

// The call's input and output have one shape, and may be the very same view. If it has weights or a
// bias, they are dense f32 with a value for each column, and scale and shift the last round's
// values. Where the result is a statistic, the output has an extent of 1 on the axes instead.
std::unique_ptr<Plan> make_plan(const Call& call, AxisSet axes, std::span<const Round> rounds,
                                const Cpu& cpu);

}  // namespace tilefold::impl::reduce_map
