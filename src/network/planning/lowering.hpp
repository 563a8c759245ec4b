// Lowers a program to actions for one call's shapes and layouts. Their plans are not made yet.
#pragma once

#include "network/planning/action.hpp"
#include "network/planning/fusion.hpp"

namespace tilefold::impl::network {

struct Lowered {
  std::vector<Action> actions{};
  std::vector<Step> steps{};
  std::vector<int64_t> buffer_bytes{};

  std::span<Action> actions_of(const Step& step) {
    return std::span(actions).subspan(step.actions.begin, step.actions.size());
  }
  std::span<const Action> actions_of(const Step& step) const {
    return std::span(actions).subspan(step.actions.begin, step.actions.size());
  }
};

Lowered lower(const Graph& graph, const Program& program, const Shapes& shapes,
              std::span<const Tensor> inputs, std::span<const Tensor> outputs);

}  // namespace tilefold::impl::network
