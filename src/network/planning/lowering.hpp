// Lowers a program to actions for one call's shapes and layouts. Their plans are not made yet.
#pragma once

#include "network/planning/action.hpp"
#include "network/planning/fusion.hpp"

namespace tilefold::impl::network {

struct Lowered {
  std::vector<Action> actions;
  std::vector<Step> steps;
  std::vector<int64_t> buffer_bytes;
};

Lowered lower(const Graph& graph, const Program& program, const Shapes& shapes,
              std::span<const Tensor> inputs, std::span<const Tensor> outputs);

}  // namespace tilefold::impl::network
