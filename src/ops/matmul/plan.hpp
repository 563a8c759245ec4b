// The plan of a matrix multiplication. A worker packs a block of the right-hand side, and keeps it
// for as many blocks of rows as follow. Each strip of those meets all its panels in turn.
#pragma once

#include "base/cpu.hpp"
#include "kernels/common/post_op.hpp"
#include "ops/core/plan.hpp"
#include "ops/matmul/problem.hpp"

namespace tilefold::impl::matmul {

std::unique_ptr<Plan> make_matmul_plan(const Problem& problem, const std::vector<PostOp>& post_ops,
                                       int workers, const Cpu& cpu);

}  // namespace tilefold::impl::matmul
