// Times the plans that the planner considers, beside their estimates: the way to check the cost
// model. It takes the problems and flags of `tilefold bench`, and leaves post-ops out.
//
// With --estimate it times nothing, and serves bench/fit.py. It prints the
// model's constants on one line, the same plans on a line each, and an empty line. Then it answers
// each line of constants on its input with a line of the plans' cycles.
//
// With --network it times the plans of a network's layer, which transform
// their weights in each call, and last of all the plan of a layer that stores them.
//
// With --simulate the times are those of a simulation of as many cores as --threads says.
#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <iostream>
#include <numeric>
#include <optional>

#include "base/thread_pool.hpp"
#include "bench/contenders.hpp"
#include "bench/simulation.hpp"
#include "cli/arguments.hpp"
#include "cli/bench/timing.hpp"
#include "cli/ops/core/data.hpp"
#include "jit/kernel.hpp"

namespace tilefold::impl::conv {
namespace {

struct Constant {
  const char* name;
  double Costs::*field;
};

constexpr auto kConstants = std::to_array<Constant>({
    {"l3_bandwidth", &Costs::l3_bandwidth},
    {"memory_bandwidth", &Costs::memory_bandwidth},
    {"l3_share", &Costs::l3_share},
    {"l2_miss_slope", &Costs::l2_miss_slope},
    {"l2_share", &Costs::l2_share},
    {"unhidden_share", &Costs::unhidden_share},
    {"scattered_line", &Costs::scattered_line},
    {"input_wait", &Costs::input_wait},
    {"weight_wait", &Costs::weight_wait},
    {"call", &Costs::call},
    {"task", &Costs::task},
    {"wake", &Costs::wake},
    {"posting", &Costs::posting},
    {"staging", &Costs::staging},
    {"transposing", &Costs::transposing},
    {"packing", &Costs::packing},
    {"gemm_tile", &Costs::gemm_tile},
    {"weight_stall", &Costs::weight_stall},
    {"straddling", &Costs::straddling},
    {"window_miss", &Costs::window_miss},
    {"adding_lanes", &Costs::adding_lanes},
    {"matrix_product", &Costs::matrix_product},
    {"matrix_load", &Costs::matrix_load},
    {"matrix_store", &Costs::matrix_store},
    {"matrix_epilogue", &Costs::matrix_epilogue},
    {"transform_call", &Costs::transform_call},
    {"transform_point", &Costs::transform_point},
    {"transform_wait", &Costs::transform_wait},
    {"weight_point", &Costs::weight_point},
    {"resuming", &Costs::resuming},
    {"inverse_call", &Costs::inverse_call},
    {"gather", &Costs::gather},
    {"stretch", &Costs::stretch},
    {"adding_sums", &Costs::adding_sums},
    {"from_l1", &Costs::from_l1},
});
static_assert(kConstants.size() * sizeof(double) == sizeof(Costs), "a constant has no name here");

struct Totals {
  double chosen_ms = 0;
  double best_ms = 0;
};

// Gives the rate of independent FMAs on registers, which is the limit for a direct convolution on
// one core.
double peak_gflops(const Target& target) {
  constexpr int64_t kTurns = 1'000'000;
  jit::Builder k(target);
  const jit::Vec factor = k.variable(0.F);
  std::array<jit::Vec, 12> sums;
  for (jit::Vec& sum : sums) sum = k.variable(0.F);
  k.repeat(kTurns, [&] {
    for (const jit::Vec sum : sums) k.accumulate(sum, factor, factor);
  });
  const jit::Code code(k);
  cli::Samples samples(31);
  for (double& ms : samples) ms = milliseconds([&] { code.run(nullptr); });
  return double(2 * kTurns * std::ssize(sums) * target.lanes) / cli::median(samples) / 1e6;
}

// What the rest of a network does between two calls: it replaces all in the core's caches, and
// leaves the input there. A large network's weights push the layer's out of L3 too.
void run_other_layers(std::span<const std::byte> input, bool clears_l3) {
  const Tuning& tuning = host_cpu().tuning;
  static std::vector<std::byte> memory(clears_l3 ? 2 * tuning.l3_bytes : 8 * tuning.l2_bytes);
  std::byte* const lines = memory.data();
  for (size_t i = 0, end = memory.size(); i < end; i += kLineBytes) lines[i] ^= std::byte{1};
  for (size_t i = 0; i < input.size(); i += kLineBytes) *lines ^= input[i];
}

// Rivals differ by less than a noisy machine does, so they take turns at every pass. A plan's time
// is the mean of its passes but the slowest quarter. The best would be that of a rare quiet moment.
std::vector<double> usual_times(const cli::Problem& problem, const std::vector<Contender>& plans,
                                cli::Budget budget, bool in_sequence, bool is_network) {
  constexpr double kLongMs = 8;  // Such a pass gains nothing from the caches of the one before.
  const cli::Side steps = steps_of(problem, plans);
  const cli::Buffers buffers = cli::buffers_for({steps});
  const auto run = [&](size_t i) {
    return milliseconds([&] { steps[i].run(buffers.input.data(), buffers.output.data()); });
  };
  std::vector<cli::Samples> samples(plans.size());
  double spent_ms = 0;
  for (int64_t pass = 0;
       budget.passes > 0 ? pass < budget.passes : pass == 0 || spent_ms < budget.ms; ++pass) {
    for (size_t i = 0; i < plans.size(); ++i) {
      if (pass == 0 || samples[i].back() < kLongMs) run(i);
      if (in_sequence) run_other_layers(buffers.input.bytes(), is_network);
      samples[i].push_back(run(i));
    }
    spent_ms += samples[0].back();
  }
  std::vector<double> times;
  for (cli::Samples& passes : samples) {
    std::ranges::sort(passes);
    passes.resize(passes.size() - (passes.size() + 1) / 4);
    times.push_back(std::reduce(passes.begin(), passes.end()) / double(passes.size()));
  }
  return times;
}

void time_plans(const cli::Problem& problem, const cli::Options& options, const Field& field,
                Simulation* simulation, Totals& totals) {
  const cli::Parameters parameters(problem, cli::Values::reals, cli::Memory::aligned);
  const std::vector<Contender> contenders = contenders_of(problem, parameters, field);
  const auto measure = [&](const std::vector<Contender>& plans, int64_t effort) {
    if (simulation != nullptr) {
      return simulation->times(problem, plans, std::max<int64_t>(options.fixed_runs, 1) * effort);
    }
    return usual_times(problem, plans,
                       {options.ms_per_problem * double(effort), options.fixed_runs * effort},
                       options.in_sequence, field.is_network);
  };
  const std::vector<double> times = measure(contenders, 1);
  fmt::print("{}\n", problem.text());
  for (size_t i = 0; i < contenders.size(); ++i) {
    const Description& scheme = contenders[i].description;
    fmt::print("{} {:9.4f} ms {:5.2f} estimated cycles/ns  {}, {}\n", i == 0 ? '*' : ' ', times[i],
               scheme.cycles / times[i] / 1e6, scheme.name, scheme.details);
  }

  // The fastest of many is also the luckiest, so it meets the chosen plan again, in new passes.
  const auto fastest = std::ranges::min_element(times) - times.begin();
  std::vector again{times[0], times[0]};
  if (fastest > 0) again = measure({contenders[0], contenders[fastest]}, 4);
  fmt::print("again: chosen {:.4f} ms, fastest {:.4f} ms\n", again[0], again[1]);
  totals.chosen_ms += again[0] * double(problem.repeats);
  totals.best_ms += again[1] * double(problem.repeats);
}

void serve_estimates(const std::vector<cli::Problem>& problems, const Field& field) {
  Cpu cpu = host_cpu();
  Costs& costs = cpu.tuning.costs;
  for (const auto& [name, field] : kConstants) fmt::print("{}={} ", name, costs.*field);
  fmt::print("\n");
  std::vector<Estimate> estimates;
  for (const cli::Problem& problem : problems) {
    const cli::Parameters parameters(problem, cli::Values::reals, cli::Memory::aligned);
    for (const auto& [scheme, cycles, run] : contenders_of(problem, parameters, field)) {
      if (cycles(cpu) != scheme.cycles) throw std::logic_error("the planner estimates otherwise");
      fmt::print("{}: {}, {}\n", problem.text(), scheme.name, scheme.details);
      estimates.push_back(cycles);
    }
  }
  for (;;) {
    fmt::print("\n");
    std::fflush(stdout);
    for (const Constant& constant : kConstants) {
      if (!(std::cin >> costs.*constant.field)) return;
    }
    for (const Estimate& cycles : estimates) fmt::print("{} ", cycles(cpu));
  }
}

}  // namespace
}  // namespace tilefold::impl::conv

int main(int argc, char** argv) try {
  using namespace tilefold;
  using namespace impl::conv;
  std::vector<std::string> arguments(argv + 1, argv + argc);
  const bool estimates = std::erase(arguments, "--estimate") > 0;
  const bool is_network = std::erase(arguments, "--network") > 0;
  std::optional<Simulation> simulation;
  if (std::erase(arguments, "--simulate") > 0) simulation.emplace();
  const cli::Request request = cli::read_arguments(arguments);
  const int workers = std::max(request.options.threads, 1);
  impl::set_default_workers(workers);
  cli::Samples planning_ms;
  const Field field{
      .executor = simulation ? simulation->executor(workers) : impl::default_executor(),
      .is_network = is_network,
      .planning_ms = &planning_ms};
  if (estimates) {
    serve_estimates(request.problems, field);
    return 0;
  }
  Totals totals;
  for (const cli::Problem& problem : request.problems) {
    time_plans(problem, request.options, field, simulation ? &*simulation : nullptr, totals);
  }
  if (request.problems.empty()) return 0;
  fmt::print(
      "FMA peak {:.0f} GFLOP/s; planning and generating code: median {:.3f} ms, most {:.3f} ms\n",
      peak_gflops(impl::host_cpu().target), cli::median(planning_ms),
      std::ranges::max(planning_ms));
  fmt::print("chosen plans (*) {:.3f} ms, best plans {:.3f} ms\n", totals.chosen_ms,
             totals.best_ms);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
