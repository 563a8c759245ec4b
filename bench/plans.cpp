// Times every plan that the planner considers, beside its estimate: the way to check the cost
// model. It takes the problems and flags of `tilefold bench`, and leaves post-ops out.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <exception>

#include "api/explain.hpp"
#include "base/thread_pool.hpp"
#include "cli/arguments.hpp"
#include "cli/conv_data.hpp"
#include "cli/timing.hpp"
#include "jit/kernel.hpp"
#include "ops/conv/winograd/weights.hpp"
#include "tests/support/internal.hpp"

namespace tilefold::impl::conv {
namespace {

struct Totals {
  double chosen_ms = 0;
  double best_ms = 0;
  cli::Samples setup_ms;
};

template <class Action>
double milliseconds(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

// Of independent FMAs on registers: the limit for a direct convolution on one core.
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

void time_plans(const cli::Problem& problem, const cli::Options& options, Totals& totals) {
  const cli::Parameters parameters(problem, cli::Values::reals, cli::Memory::aligned);
  Settings settings = settings_of(problem.shape);
  settings.algorithm = static_cast<Algorithm>(problem.algorithm);
  const Layer layer(to_tensor(parameters.weights.view()), std::nullopt, settings, host_cpu());
  const Call call{to_tensor(problem.input), to_tensor(problem.output), {}, default_executor()};
  const Problem planned = layer.problem_of(call);

  // Asking for the scratch size plans and generates code, but packs nothing.
  totals.setup_ms.push_back(milliseconds([&] { layer.scratch_bytes(call); }));

  // All tiles, so that the layer's choice of two is judged too.
  Menu menu = layer.menu();
  if (!menu.tiles.empty()) menu.tiles = accurate_tiles(planned);
  std::vector<Buffer> forms;
  for (const Tile tile : menu.tiles) {
    forms.push_back(transform_weights(layer.weights(), layer.panels(), tile, layer.cpu().target));
  }
  const Plan chosen = choose_plan(planned, layer.menu(), layer.cpu(), call.executor.workers);
  std::vector<Plan> plans = candidate_plans(planned, menu, layer.cpu(), call.executor.workers);
  std::erase_if(plans, [&](const Plan& plan) { return plan.cycles > 1.35 * chosen.cycles; });

  std::vector<cli::Side> sides;
  for (const Plan& plan : plans) {
    const std::shared_ptr<Driver> driver = Driver::make(planned, plan, layer.cpu());
    const float* form = nullptr;
    if (const WinogradPlan* winograd = plan.winograd()) {
      form = forms[std::ranges::find(menu.tiles, winograd->tile) - menu.tiles.begin()].floats();
    }
    const auto run = [&layer, driver, form, own = call](float* input, float* output) mutable {
      own.input.data = input;
      own.output.data = output;
      layer.run_with(*driver, form, own);
    };
    sides.push_back(
        {{"", size_t(call.input.shape.elements()), size_t(call.output.shape.elements()), run}});
  }
  const auto samples =
      cli::time_sides(sides, {options.ms_per_problem, options.fixed_runs}, [](size_t, size_t) {});

  fmt::print("{}\n", problem.text());
  double best_ms = cli::median(samples[0][0]);
  for (size_t i = 0; i < plans.size(); ++i) {
    const double ms = cli::median(samples[i][0]);
    const bool is_chosen = plans[i].method == chosen.method;
    const inspect::Candidate plan = describe(plans[i], planned, layer.cpu());
    fmt::print("{} {:8.3f} ms {:5.2f} estimated cycles/ns  {}, {}\n", is_chosen ? '*' : ' ', ms,
               plan.cycles / ms / 1e6, plan.name, plan.details);
    best_ms = std::min(best_ms, ms);
    if (is_chosen) totals.chosen_ms += ms * double(problem.repeats);
  }
  totals.best_ms += best_ms * double(problem.repeats);
}

}  // namespace
}  // namespace tilefold::impl::conv

int main(int argc, char** argv) try {
  using namespace tilefold;
  const cli::Request request = cli::read_arguments(std::vector<std::string>(argv + 1, argv + argc));
  impl::set_default_workers(std::max(request.options.threads, 1));
  impl::conv::Totals totals;
  for (const cli::Problem& problem : request.problems) time_plans(problem, request.options, totals);
  if (request.problems.empty()) return 0;
  fmt::print(
      "FMA peak {:.0f} GFLOP/s; planning and generating code: median {:.3f} ms, most {:.3f} ms\n",
      impl::conv::peak_gflops(impl::host_cpu().target), cli::median(totals.setup_ms),
      std::ranges::max(totals.setup_ms));
  fmt::print("chosen plans (*) {:.3f} ms, best plans {:.3f} ms\n", totals.chosen_ms,
             totals.best_ms);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
