// Makes the plan that the planner chooses for a problem of `tilefold bench`, and its rivals, ready
// to be timed. It leaves post-ops out.
#pragma once

#include <chrono>
#include <functional>
#include <vector>

#include "base/cpu.hpp"
#include "base/executor.hpp"
#include "cli/bench/activations.hpp"
#include "cli/bench/timing.hpp"
#include "cli/ops/core/data.hpp"
#include "ops/core/explanation.hpp"

namespace tilefold::impl::conv {

using Estimate = std::function<double(const Cpu&)>;

struct Contender {
  Description description;
  Estimate cycles;
  std::function<void(const cli::Activations&)> run;
};

// Says which plans are wanted.
struct Field {
  Executor executor;

  // A network's layer transforms its weights in each call. Its last rival is a layer that stores
  // them.
  bool is_network = false;

  bool has_rivals = true;
  cli::Samples* planning_ms = nullptr;  // If given, it gets the time to plan and generate code.
};

// The chosen plan comes first. A training plan reads the parameters when it runs.
std::vector<Contender> contenders_of(const cli::Problem& problem, const cli::Parameters& parameters,
                                     const Field& field);

// Gives a step for each plan.
cli::Side steps_of(const cli::Problem& problem, const std::vector<Contender>& plans);

template <class Action>
double milliseconds(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

}  // namespace tilefold::impl::conv
