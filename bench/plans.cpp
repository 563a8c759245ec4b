// Times the plans that the planner considers, beside their estimates: the way to check the cost
// model. It takes the problems and flags of `tilefold bench`, and leaves post-ops out.
//
// With --estimate as its first argument it times nothing, and serves bench/fit.py. It prints the
// model's constants on one line, the same plans on a line each, and an empty line. Then it answers
// each line of constants on its input with a line of the plans' cycles.
//
// With --network as its first argument it times the plans of a network's layer, which transform
// their weights in each call, and last of all the plan of a layer that stores them.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <iostream>
#include <map>

#include "base/thread_pool.hpp"
#include "cli/arguments.hpp"
#include "cli/bench/timing.hpp"
#include "cli/ops/core/data.hpp"
#include "jit/kernel.hpp"
#include "ops/conv/gradient/cost.hpp"
#include "ops/conv/gradient/planner.hpp"
#include "ops/conv/layer.hpp"
#include "ops/conv/planning/cost.hpp"
#include "ops/conv/planning/explain.hpp"
#include "ops/conv/training.hpp"
#include "tests/support/internal.hpp"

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
    {"unhidden_share", &Costs::unhidden_share},
    {"scattered_line", &Costs::scattered_line},
    {"call", &Costs::call},
    {"task", &Costs::task},
    {"wake", &Costs::wake},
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
    {"gather", &Costs::gather},
    {"stretch", &Costs::stretch},
    {"adding_sums", &Costs::adding_sums},
    {"from_l1", &Costs::from_l1},
});
static_assert(kConstants.size() * sizeof(double) == sizeof(Costs), "a constant has no name here");

struct Totals {
  bool is_network = false;
  double chosen_ms = 0;
  double best_ms = 0;
  cli::Samples setup_ms{};
};

template <class Action>
double milliseconds(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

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

Tensor layout_of(const cli::Format& format) {
  return to_tensor({nullptr, format.shape, format.strides});
}

// These two estimate a scheme again, as the planners do.
double cycles_of(const Problem& problem, const Scheme& scheme, const Cpu& cpu) {
  const Panels panels(problem, cpu);
  if (const auto* direct = std::get_if<DirectScheme>(&scheme.method)) {
    return estimate(with_long_rows(problem), panels, *direct, cpu, scheme.workers).cycles;
  }
  if (scheme.winograd() == nullptr) return scheme.cycles;  // A single pixel has no model.
  return estimate(problem, panels, *scheme.winograd(), cpu, scheme.workers).cycles;
}

double cycles_of(const GradientProblem& whole, const GradientScheme& scheme, const Cpu& cpu) {
  const GradientProblem problem = scheme.order.tile ? whole : with_long_rows(whole);
  return estimate(problem, gradient_panels(problem, scheme.order, cpu), scheme, cpu).cycles;
}

using Estimate = std::function<double(const Cpu&)>;

// A plan that is ready to be timed.
struct Contender {
  Description description;
  Estimate cycles;
  std::function<void(const cli::Activations&)> run;
};

// Gives the plans that might be the best: the chosen one, and then the cheapest few of each kind.
template <class AnyScheme, class AnyProblem, class MakeRun>
std::vector<Contender> shortlist(std::vector<AnyScheme> schemes, const AnyScheme& chosen,
                                 const AnyProblem& problem, const MakeRun& make_run) {
  constexpr int kMostOfAKind = 5;
  const Description choice = describe(chosen, problem, host_cpu());
  const auto contender = [&](const AnyScheme& scheme, const Description& description) {
    const auto cycles = [=](const Cpu& cpu) { return cycles_of(problem, scheme, cpu); };
    return Contender{description, cycles, make_run(scheme)};
  };
  std::vector<Contender> contenders{contender(chosen, choice)};
  std::map<std::string, int> counts;
  std::ranges::stable_sort(schemes, {}, &AnyScheme::cycles);
  for (const AnyScheme& scheme : schemes) {
    const Description other = describe(scheme, problem, host_cpu());
    const int rank = ++counts[other.name];
    if (scheme.cycles > (rank == 1 ? 1.7 : 1.3) * chosen.cycles || rank > kMostOfAKind) continue;
    if (other.name != choice.name || other.details != choice.details) {
      contenders.push_back(contender(scheme, other));
    }
  }
  return contenders;
}

std::vector<Contender> plans_of(const std::shared_ptr<const Layer>& layer,
                                const cli::Problem& problem, Totals& totals) {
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

std::vector<Contender> layer_plans(const cli::Problem& problem, const Settings& settings,
                                   const Tensor& weights, Totals& totals) {
  std::vector stored = plans_of(
      std::make_shared<Layer>(weights, std::nullopt, settings, host_cpu()), problem, totals);
  if (!totals.is_network) return stored;
  const auto shared = share_weights(weights, settings, host_cpu());
  std::vector contenders =
      plans_of(std::make_shared<Layer>(shared, std::nullopt, settings), problem, totals);
  contenders.emplace_back(stored[0]).description.details += ", stored";
  return contenders;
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
// leaves the input there. A large network's weights push the layer's out of L3 too.
cli::Step other_layers(size_t input_bytes, bool clears_l3) {
  const Tuning& tuning = host_cpu().tuning;
  static std::vector<std::byte> memory(clears_l3 ? 2 * tuning.l3_bytes : 8 * tuning.l2_bytes);
  return {"", 0, 0, [input_bytes](const std::byte* input, std::byte* /*output*/) {
            for (size_t i = 0; i < memory.size(); i += kLineBytes) memory[i] ^= std::byte{1};
            for (size_t i = 0; i < input_bytes; i += kLineBytes) memory[0] ^= input[i];
          }};
}

// A training plan reads the parameters when it runs.
std::vector<Contender> contenders_of(const cli::Problem& problem, const cli::Parameters& parameters,
                                     Totals& totals) {
  if (!problem.has_weights()) refuse("this is no convolution: ", problem.text());
  const Settings settings = settings_of(problem.shape, static_cast<Algorithm>(problem.algorithm));
  return (problem.training ? training_plans : layer_plans)(
      problem, settings, to_tensor(parameters.weights.view()), totals);
}

void time_plans(const cli::Problem& problem, const cli::Options& options, Totals& totals) {
  const cli::Parameters parameters(problem, cli::Values::reals, cli::Memory::aligned);
  const std::vector<Contender> contenders = contenders_of(problem, parameters, totals);
  std::vector<cli::Side> sides;
  sides.reserve(contenders.size());
  for (const Contender& contender : contenders) {
    cli::Side& side = sides.emplace_back();
    side.push_back(
        cli::make_step(problem, "", problem.input.bytes(), problem.output.bytes(), contender.run));
    if (options.in_sequence) side.push_back(other_layers(side[0].input_bytes, totals.is_network));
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
    fmt::print("{} {:9.4f} ms {:5.2f} estimated cycles/ns  {}, {}\n", i == 0 ? '*' : ' ', ms,
               scheme.cycles / ms / 1e6, scheme.name, scheme.details);
    best_ms = std::min(best_ms, ms);
  }
  totals.best_ms += best_ms * double(problem.repeats);
}

void serve_estimates(const std::vector<cli::Problem>& problems) {
  Cpu cpu = host_cpu();
  Costs& costs = cpu.tuning.costs;
  for (const auto& [name, field] : kConstants) fmt::print("{}={} ", name, costs.*field);
  fmt::print("\n");
  std::vector<Estimate> estimates;
  Totals unused;
  for (const cli::Problem& problem : problems) {
    const cli::Parameters parameters(problem, cli::Values::reals, cli::Memory::aligned);
    for (const auto& [scheme, cycles, run] : contenders_of(problem, parameters, unused)) {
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
  const bool estimates = argc > 1 && std::string_view(argv[1]) == "--estimate";
  const bool is_network = argc > 1 && std::string_view(argv[1]) == "--network";
  const cli::Request request = cli::read_arguments(
      std::vector<std::string>(argv + (estimates || is_network ? 2 : 1), argv + argc));
  impl::set_default_workers(std::max(request.options.threads, 1));
  if (estimates) {
    impl::conv::serve_estimates(request.problems);
    return 0;
  }
  impl::conv::Totals totals{.is_network = is_network};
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
