#include "bench/contenders.hpp"

#include <algorithm>
#include <map>

#include "ops/conv/gradient/cost.hpp"
#include "ops/conv/gradient/planner.hpp"
#include "ops/conv/layer.hpp"
#include "ops/conv/planning/cost.hpp"
#include "ops/conv/planning/explain.hpp"
#include "ops/conv/training.hpp"
#include "tests/support/internal.hpp"

namespace tilefold::impl::conv {
namespace {

Tensor layout_of(const cli::Format& format) {
  return to_tensor({nullptr, format.shape, format.strides});
}

// Asking for the scratch size plans and generates code, but packs nothing.
template <class AnyLayer>
void time_planning(const AnyLayer& layer, const Call& call, const Field& field) {
  if (field.planning_ms == nullptr) return;
  field.planning_ms->push_back(milliseconds([&] { layer.scratch_bytes(call); }));
}

// These two estimate a scheme again, as the planners do.
double cycles_of(const Problem& problem, const Scheme& scheme, const Cpu& cpu) {
  const Panels panels(problem, cpu);
  if (const auto* direct = std::get_if<DirectScheme>(&scheme.method)) {
    return estimate(with_long_rows(problem), panels, *direct, cpu, scheme.workers).cycles;
  }
  if (scheme.winograd() == nullptr) return scheme.cycles;  // A depthwise scheme keeps its estimate.
  return estimate(problem, panels, *scheme.winograd(), cpu, scheme.workers).cycles;
}

double cycles_of(const GradientProblem& whole, const GradientScheme& scheme, const Cpu& cpu) {
  const GradientProblem problem = scheme.order.tile ? whole : with_long_rows(whole);
  return estimate(problem, gradient_panels(problem, scheme.order, cpu), scheme, cpu).cycles;
}

// Gives the plans that might be the best: the chosen one, and then a few cheap ones of each kind.
template <class AnyScheme, class AnyProblem, class MakeRun>
std::vector<Contender> shortlist(std::vector<AnyScheme> schemes, const AnyScheme& chosen,
                                 const AnyProblem& problem, const Field& field,
                                 const MakeRun& make_run) {
  const Description choice = describe(chosen, problem, host_cpu());
  const auto contender = [&](const AnyScheme& scheme, const Description& description) {
    const auto cycles = [=](const Cpu& cpu) { return cycles_of(problem, scheme, cpu); };
    return Contender{description, cycles, make_run(scheme)};
  };
  std::vector<Contender> contenders{contender(chosen, choice)};
  if (!field.has_rivals) return contenders;
  std::map<std::string, int> counts;
  std::ranges::stable_sort(schemes, {}, &AnyScheme::cycles);
  for (const AnyScheme& scheme : schemes) {
    const Description other = describe(scheme, problem, host_cpu());
    const int rank = ++counts[other.name];
    // Winograd has many kinds, and schemes of the next rank differ little.
    const bool is_sampled =
        other.name.starts_with("direct") ? rank <= 12 : rank == 1 || rank == 3 || rank == 6;
    if (scheme.cycles > (rank == 1 ? 1.4 : 1.2) * chosen.cycles || !is_sampled) continue;
    if (other.name != choice.name || other.details != choice.details) {
      contenders.push_back(contender(scheme, other));
    }
  }
  return contenders;
}

std::vector<Contender> plans_of(const std::shared_ptr<const Layer>& layer,
                                const cli::Problem& problem, const Field& field) {
  const Call call{.input = layout_of(problem.input),
                  .output = layout_of(problem.output),
                  .resources = {field.executor}};
  const int workers = call.resources.executor.workers;
  const Problem planned = layer->problem_of(call);

  time_planning(*layer, call, field);

  // All tiles, so that the layer's choice among them is judged too.
  Menu menu = layer->menu(planned);
  if (!menu.tiles.empty()) menu.tiles = legal_tiles(planned);
  return shortlist(candidate_schemes(planned, menu, host_cpu(), workers),
                   choose_scheme(planned, layer->menu(planned), host_cpu(), workers), planned,
                   field, [&](const Scheme& scheme) {
                     const std::shared_ptr<ConvPlan> plan = make_plan(planned, scheme, host_cpu());
                     return [layer, plan, own = call](const cli::Activations& memory) mutable {
                       own.input.data = reinterpret_cast<float*>(memory.input);
                       own.output.data = reinterpret_cast<float*>(memory.output);
                       layer->run_with(*plan, own);
                     };
                   });
}

std::vector<Contender> layer_plans(const cli::Problem& problem, const Settings& settings,
                                   const Tensor& weights, const Field& field) {
  const auto stored = [&] {
    return plans_of(std::make_shared<Layer>(weights, std::nullopt, settings, host_cpu()), problem,
                    field);
  };
  if (!field.is_network) return stored();
  const auto shared = share_weights(weights, settings, host_cpu());
  std::vector contenders =
      plans_of(std::make_shared<Layer>(shared, std::nullopt, settings), problem, field);
  if (field.has_rivals) contenders.emplace_back(stored()[0]).description.details += ", stored";
  return contenders;
}

std::vector<Contender> training_plans(const cli::Problem& problem, const Settings& settings,
                                      const Tensor& weights, const Field& field) {
  const auto layer = std::make_shared<const TrainingLayer>(weights.shape, settings, host_cpu());
  const Call call{.pass = static_cast<Pass>(problem.direction.pass),
                  .input = layout_of(problem.input),
                  .output = layout_of(problem.output),
                  .weights = weights,
                  .resources = {field.executor}};
  const int workers = call.resources.executor.workers;
  const GradientProblem planned = layer->gradient_problem_of(call, host_cpu());
  const Menu menu = layer->menu(planned);
  time_planning(*layer, call, field);

  const auto runner = [&](const std::shared_ptr<ConvPlan>& plan) {
    return [layer, plan, own = call](const cli::Activations& memory) mutable {
      own.input.data = reinterpret_cast<float*>(memory.input);
      own.output.data = reinterpret_cast<float*>(memory.output);
      layer->run_with(*plan, own);
    };
  };
  if (call.pass == Pass::backward_weights) {
    return shortlist(candidate_gradient_schemes(planned, menu, host_cpu(), workers),
                     choose_gradient_scheme(planned, menu, host_cpu(), workers), planned, field,
                     [&](const GradientScheme& scheme) {
                       return runner(make_plan(planned, scheme, host_cpu()));
                     });
  }
  return shortlist(
      candidate_schemes(planned, menu, host_cpu(), workers),
      choose_scheme(planned, menu, host_cpu(), workers), planned, field,
      [&](const Scheme& scheme) { return runner(make_plan(planned, scheme, host_cpu())); });
}

}  // namespace

std::vector<Contender> contenders_of(const cli::Problem& problem, const cli::Parameters& parameters,
                                     const Field& field) {
  if (!problem.has_weights()) refuse("this is no convolution: ", problem.text());
  const Settings settings = settings_of(problem.shape, static_cast<Algorithm>(problem.algorithm));
  return (problem.training ? training_plans : layer_plans)(
      problem, settings, to_tensor(parameters.weights.view()), field);
}

cli::Side steps_of(const cli::Problem& problem, const std::vector<Contender>& plans) {
  cli::Side steps(plans.size());
  std::ranges::transform(plans, steps.begin(), [&](const Contender& plan) {
    return cli::make_step(problem, "", problem.input.bytes(), problem.output.bytes(), plan.run);
  });
  return steps;
}

}  // namespace tilefold::impl::conv
