#include "network/pipeline/joining.hpp"

#include "network/pipeline/pipeline.hpp"

namespace tilefold::impl::network {
namespace {

constexpr int64_t kMostStages = 8;

// How the steps use one buffer of the arena.
struct Use {
  const View* written = nullptr;
  int64_t writer = 0;
  int64_t last_reader = 0;
  bool is_plain = true;  // It is written once, and convolutions read all of it, as it was written.
};

std::vector<Use> uses_of(const Lowered& lowered) {
  std::vector<Use> uses(lowered.buffer_bytes.size());
  for (int64_t step = 0; step < std::ssize(lowered.steps); ++step) {
    for (const Action& action : lowered.actions_of(lowered.steps[step])) {
      action.for_each_other([&](const View& view, bool is_overwritable) {
        if (view.memory != Memory::arena) return;
        Use& use = uses[view.index];
        use.last_reader = step;
        use.is_plain = use.is_plain && (is_overwritable || &view == &action.input) &&
                       use.written != nullptr && view.is_laid_out_as(*use.written);
      });
      if (action.output.memory != Memory::arena) continue;
      Use& use = uses[action.output.index];
      use = {&action.output, step, step, use.is_plain && use.written == nullptr};
    }
  }
  return uses;
}

// Gives a stage for each step. That of a step that can be in no pipeline has no operation.
std::vector<Stage> stages_of(const Lowered& lowered, const Graph& graph,
                             const Pipelining& pipelining) {
  const std::vector<Use> uses = uses_of(lowered);
  const auto plain_use = [&](const View& view) {
    return view.memory == Memory::arena && uses[view.index].is_plain ? &uses[view.index] : nullptr;
  };
  std::vector<Stage> stages;
  for (const Step& step : lowered.steps) {
    const Action& action = lowered.actions[step.actions.begin];
    const int64_t index = std::ssize(stages);
    Stage& stage = stages.emplace_back();
    const auto may_be_inner = [&](const View& view) {
      return plain_use(view) != nullptr && pipelining.is_large(view, graph.cpu());
    };
    if (step.actions.size() > 1 || !(may_be_inner(action.input) || may_be_inner(action.output)))
      continue;
    graph.naming(graph[step.main].number, [&] { stage = stage_of(action).value_or(Stage{}); });
    const auto distance_to = [&](const View& view) {
      const Use* use = plain_use(view);
      return use != nullptr ? index - use->writer : kHuge;
    };
    stage.input_from = distance_to(action.input);
    std::ranges::transform(action.operands, std::back_inserter(stage.operands_from), distance_to);
    const Use* use = plain_use(action.output);
    if (use != nullptr && use->last_reader > index) stage.read_until = use->last_reader - index;
  }
  return stages;
}

// The best way to run the steps from some step on.
struct Way {
  int64_t length = 1;  // Of the pipeline that it starts with, or 1 for a step by itself.
  Point block{};
  double saving = 0;
};

// Only a pipeline's last output may be read after it.
std::vector<Way> best_ways(std::span<const Stage> stages, const Cpu& cpu,
                           const Pipelining& pipelining, int workers) {
  std::vector<Way> ways(stages.size() + 1);
  for (int64_t first = std::ssize(stages) - 1; first >= 0; --first) {
    ways[first].saving = ways[first + 1].saving;
    int64_t last_reader = first;
    const int64_t end = std::min<int64_t>(std::ssize(stages), first + kMostStages);
    for (int64_t last = first; last < end && stages[last].action.operation; ++last) {
      if (last > first && last_reader == last) {
        const int64_t length = last + 1 - first;
        const auto [block, saving] = pipelining.choose(stages.subspan(first, length), cpu, workers);
        if (saving > 0 && saving + ways[last + 1].saving > ways[first].saving)
          ways[first] = {length, block, saving + ways[last + 1].saving};
      }
      last_reader = std::max(last_reader, last + stages[last].read_until);
    }
  }
  return ways;
}

}  // namespace

Lowered join_pipelines(Lowered lowered, const Graph& graph, const Pipelining& pipelining,
                       int workers) {
  const std::vector<Stage> stages = stages_of(lowered, graph, pipelining);
  const std::vector<Way> ways = best_ways(stages, graph.cpu(), pipelining, workers);
  Lowered joined{.buffer_bytes = std::move(lowered.buffer_bytes)};
  for (size_t first = 0; first < stages.size(); first += ways[first].length) {
    const Way& way = ways[first];
    Step step = std::move(lowered.steps[first]);
    const int64_t start = std::ssize(joined.actions);
    if (way.length == 1) {
      std::ranges::move(lowered.actions_of(step), std::back_inserter(joined.actions));
    } else {
      joined.actions.push_back(
          pipeline_of(std::span(stages).subspan(first, way.length), way.block));
    }
    for (const Step& later : std::span(lowered.steps).subspan(first + 1, way.length - 1)) {
      step.nodes.insert(step.nodes.end(), later.nodes.begin(), later.nodes.end());
    }
    step.actions = {start, std::ssize(joined.actions)};
    joined.steps.push_back(std::move(step));
  }
  return joined;
}

}  // namespace tilefold::impl::network
