// Times the plans that the planner considers, beside their estimates: the way to check the cost
// model. It takes the problems and flags of `tilefold bench`, and leaves post-ops out.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <map>

#include "base/thread_pool.hpp"
#include "cli/arguments.hpp"
#include "cli/bench/timing.hpp"
#include "cli/ops/core/data.hpp"
#include "jit/kernel.hpp"
#include "ops/conv/gradient/planner.hpp"
#include "ops/conv/layer.hpp"
#include "ops/conv/planning/explain.hpp"
#include "ops/conv/training.hpp"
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

Tensor layout_of(const cli::Format& format) {
  return to_tensor({nullptr, format.shape, format.strides});
}

// A plan that is ready to be timed.
struct Contender {
  Description description;
  std::function<void(const cli::Activations&)> run;
};

// The plans that might be the best: the chosen one, and then the cheapest few of each kind.
template <class AnyScheme, class MakeRun>
std::vector<Contender> shortlist(std::vector<AnyScheme> schemes, const AnyScheme& chosen,
                                 const Problem& problem, const MakeRun& make_run) {
  constexpr int kMostOfAKind = 5;
  const Description choice = describe(chosen, problem, host_cpu());
  std::vector<Contender> contenders{{choice, make_run(chosen)}};
  std::map<std::string, int> counts;
  std::ranges::stable_sort(schemes, {}, &AnyScheme::cycles);
  for (const AnyScheme& scheme : schemes) {
    const Description other = describe(scheme, problem, host_cpu());
    const int rank = ++counts[other.name];
    if (scheme.cycles > (rank == 1 ? 1.7 : 1.3) * chosen.cycles || rank > kMostOfAKind) continue;
    if (other.name != choice.name || other.details != choice.details) {
      contenders.push_back({other, make_run(scheme)});
    }
  }
  return contenders;
}

std::vector<Contender> layer_plans(const cli::Problem& problem, const Settings& settings,
                                   const Tensor& weights, Totals& totals) {
  const auto layer = std::make_shared<const Layer>(weights, std::nullopt, settings, host_cpu());
  const Call call{.input = layout_of(problem.input),
                  .output = layout_of(problem.output),
                  .resources = {default_executor()}};
  const int workers = call.resources.executor.workers;
  const Problem planned = layer->problem_of(call);

  // Asking for the scratch size plans and generates code, but packs nothing.
  totals.setup_ms.push_back(milliseconds([&] { layer->scratch_bytes(call); }));

  // All tiles, so that the layer's choice of two is judged too.
  Menu menu = layer->menu(planned);
  if (!menu.tiles.empty()) menu.tiles = legal_tiles(planned);
  return shortlist(candidate_schemes(planned, menu, host_cpu(), workers),
                   choose_scheme(planned, layer->menu(planned), host_cpu(), workers), planned,
                   [&](const Scheme& scheme) {
                     const std::shared_ptr<ConvPlan> plan = make_plan(planned, scheme, host_cpu());
                     return [layer, plan, own = call](const cli::Activations& memory) mutable {
                       own.input.data = reinterpret_cast<float*>(memory.input);
                       own.output.data = reinterpret_cast<float*>(memory.output);
                       layer->run_with(*plan, own);
                     };
                   });
}

std::vector<Contender> training_plans(const cli::Problem& problem, const Settings& settings,
                                      const Tensor& weights, Totals& totals) {
  const auto layer = std::make_shared<const TrainingLayer>(weights.shape, settings, host_cpu());
  const Call call{.pass = static_cast<Pass>(problem.direction.pass),
                  .input = layout_of(problem.input),
                  .output = layout_of(problem.output),
                  .weights = weights,
                  .resources = {default_executor()}};
  const int workers = call.resources.executor.workers;
  const GradientProblem planned = layer->gradient_problem_of(call, host_cpu());
  const Menu menu = layer->menu(planned);
  totals.setup_ms.push_back(milliseconds([&] { layer->scratch_bytes(call); }));

  const auto runner = [&](const std::shared_ptr<ConvPlan>& plan) {
    return [layer, plan, own = call](const cli::Activations& memory) mutable {
      own.input.data = reinterpret_cast<float*>(memory.input);
      own.output.data = reinterpret_cast<float*>(memory.output);
      layer->run_with(*plan, own);
    };
  };
  if (call.pass == Pass::backward_weights) {
    return shortlist(candidate_gradient_schemes(planned, menu, host_cpu(), workers),
                     choose_gradient_scheme(planned, menu, host_cpu(), workers), planned,
                     [&](const GradientScheme& scheme) {
                       return runner(make_plan(planned, scheme, host_cpu()));
                     });
  }
  return shortlist(
      candidate_schemes(planned, menu, host_cpu(), workers),
      choose_scheme(planned, menu, host_cpu(), workers), planned,
      [&](const Scheme& scheme) { return runner(make_plan(planned, scheme, host_cpu())); });
}

// What the rest of a network does between two calls: it replaces all in the core's caches, and
// leaves the input there.
cli::Step other_layers(size_t input_bytes) {
  static std::vector<std::byte> memory(8 * host_cpu().tuning.l2_bytes);
  return {"", 0, 0, [input_bytes](const std::byte* input, std::byte* /*output*/) {
            for (size_t i = 0; i < memory.size(); i += kLineBytes) memory[i] ^= std::byte{1};
            for (size_t i = 0; i < input_bytes; i += kLineBytes) memory[0] ^= input[i];
          }};
}

void time_plans(const cli::Problem& problem, const cli::Options& options, Totals& totals) {
  const cli::Parameters parameters(problem, cli::Values::reals, cli::Memory::aligned);
  const Settings settings = settings_of(problem.shape, static_cast<Algorithm>(problem.algorithm));
  const std::vector<Contender> contenders = (problem.training ? training_plans : layer_plans)(
      problem, settings, to_tensor(parameters.weights.view()), totals);
  std::vector<cli::Side> sides;
  sides.reserve(contenders.size());
  for (const Contender& contender : contenders) {
    cli::Side& side = sides.emplace_back();
    side.push_back(
        cli::make_step(problem, "", problem.input.bytes(), problem.output.bytes(), contender.run));
    if (options.in_sequence) side.push_back(other_layers(side[0].input_bytes));
  }
  const auto samples =
      cli::time_sides(sides, {options.ms_per_problem, options.fixed_runs}, [](size_t, size_t) {});

  fmt::print("{}\n", problem.text());
  // Rivals differ by less than a noisy machine does, so each is judged by its best run.
  double best_ms = std::ranges::min(samples[0][0]);
  totals.chosen_ms += best_ms * double(problem.repeats);
  for (size_t i = 0; i < contenders.size(); ++i) {
    const double ms = std::ranges::min(samples[i][0]);
    const Description& scheme = contenders[i].description;
    fmt::print("{} {:8.3f} ms {:5.2f} estimated cycles/ns  {}, {}\n", i == 0 ? '*' : ' ', ms,
               scheme.cycles / ms / 1e6, scheme.name, scheme.details);
    best_ms = std::min(best_ms, ms);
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
