// Simulates the chosen plans on many cores. It takes the problems and flags of `tilefold bench`,
// and leaves post-ops out. It prints a line of JSON for the hand-over, and then one for each
// problem.
//
// --workers=N,... gives the numbers of workers beside 1. --network takes a network's plans. --real
// also times real threads, 1 and 2, in turn with each other.
#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <sstream>

#include "base/error.hpp"
#include "base/thread_pool.hpp"
#include "bench/simulation.hpp"
#include "cli/arguments.hpp"

namespace tilefold::impl::conv {
namespace {

struct Wishes {
  std::vector<int> workers{1, 2, 8, 16, 32, 64};
  bool is_network = false;
  bool times_real_threads = false;
};

// Takes this program's own flags out of the arguments.
Wishes read_wishes(std::vector<std::string>& arguments) {
  Wishes wishes{.is_network = std::erase(arguments, "--network") > 0,
                .times_real_threads = std::erase(arguments, "--real") > 0};
  constexpr std::string_view kFlag = "--workers=";
  const auto flag = std::ranges::find_if(
      arguments, [&](const std::string& argument) { return argument.starts_with(kFlag); });
  if (flag == arguments.end()) return wishes;
  wishes.workers = {1};
  std::istringstream list(flag->substr(kFlag.size()));
  for (std::string item; std::getline(list, item, ',');) {
    int count = 0;
    if (!(std::istringstream(item) >> count) || count < 2 || count > kMaxWorkers) {
      refuse(*flag, " must list numbers from 2 to ", kMaxWorkers);
    }
    wishes.workers.push_back(count);
  }
  arguments.erase(flag);
  return wishes;
}

void simulate(const cli::Problem& problem, const Wishes& wishes, int64_t passes,
              Simulation& simulation) {
  const cli::Parameters parameters(problem, cli::Values::reals, cli::Memory::aligned);
  const auto chosen = [&](const Executor& executor) {
    return contenders_of(problem, parameters, {executor, wishes.is_network, false})[0];
  };
  std::vector<Contender> plans;
  plans.reserve(wishes.workers.size());
  for (const int workers : wishes.workers) plans.push_back(chosen(simulation.executor(workers)));
  const std::vector<double> times = simulation.times(problem, plans, passes);

  fmt::print(R"({{"problem": {:?}, "repeats": {})", problem.text(), problem.repeats);
  for (size_t i = 0; i < plans.size(); ++i) {
    const Description& plan = plans[i].description;
    fmt::print(R"(, "{0}_ms": {1:.5f}, "{0}_plan": "{2}, {3}")", wishes.workers[i], times[i],
               plan.name, plan.details);
  }
  if (wishes.times_real_threads) {
    std::vector<cli::Side> sides;
    for (const int threads : {1, 2}) {
      set_default_workers(threads);
      sides.push_back(steps_of(problem, {chosen(default_executor())}));
    }
    const auto samples = cli::time_sides(sides, {0, passes}, [](size_t, size_t) {});
    fmt::print(R"(, "real_1_ms": {:.5f}, "real_2_ms": {:.5f})", std::ranges::min(samples[0][0]),
               std::ranges::min(samples[1][0]));
  }
  fmt::print("}}\n");
}

}  // namespace
}  // namespace tilefold::impl::conv

int main(int argc, char** argv) try {
  using namespace tilefold;
  using namespace impl::conv;
  std::vector<std::string> arguments(argv + 1, argv + argc);
  const Wishes wishes = read_wishes(arguments);
  const cli::Request request = cli::read_arguments(arguments);
  const int64_t passes = request.options.fixed_runs > 0 ? request.options.fixed_runs : 3;
  Simulation simulation;
  fmt::print("{{\"round_trip_ms\": {:.6f}, \"line_ms\": {:.6f}}}\n",
             simulation.hand_over().round_trip, simulation.hand_over().line);
  for (const cli::Problem& problem : request.problems)
    simulate(problem, wishes, passes, simulation);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
