#include "network/pipeline/pipeline.hpp"

#include <cstring>

#include "network/pipeline/parts.hpp"
#include "network/pipeline/sample.hpp"
#include "ops/core/log.hpp"

namespace tilefold::impl::network {
namespace {

using Clock = std::chrono::steady_clock;

// What the workers of one call share about a stage.
struct StageState {
  Denormals denormals = Denormals::flushed;
  InputSample::Findings findings;
  std::atomic<Clock::rep> time{};  // For the log.
};

// A task is one block. In the stages' views, input i is the call's operand i.
class PipelinePlan final : public Plan {
 public:
  PipelinePlan(std::vector<Stage> stages, const Point& block, int workers)
      : Plan(workers),
        stages_(std::move(stages)),
        block_(block),
        workers_(workers),
        parts_(stages_, block, workers),
        states_(scratch_.shared.add<StageState>(std::ssize(stages_))) {
    for (const Stage& stage : stages_) {
      buffers_.push_back(scratch_.each.add<std::byte>(parts_.buffer_bytes(buffers_.size())));
      samples_.emplace_back(along(stage.axes, &Axis::input), rolling_axis(stages_));
      plan_bytes_made() += samples_.back().bytes();
    }
    for_each_part([&](const Action& part) {
      part_scratch_bytes_ = std::max(part_scratch_bytes_, part.plan->scratch().bytes());
    });
    part_scratch_ = scratch_.each.add<std::byte>(part_scratch_bytes_);
    plan_bytes_made() += 2 * bytes_of(stages_);  // The operation has them too.
  }

  template <class Visit>
  void for_each_part(const Visit& visit) const {
    for (const std::vector<Part>& parts : parts_.all()) {
      for (const Part& part : parts) {
        if (part.action.plan) visit(part.action);
      }
    }
  }

  Explanation explain() const override {
    std::string name = concat("depth first by ", block_[kBatch]);
    for (int axis = rolling_axis(stages_); axis < kAxes; ++axis) name += concat("x", block_[axis]);
    const char* separator = ": ";
    for (const Part& part : parts_.at({}, false))
      name += std::exchange(separator, ", ") + part.action.plan->explain().plan.name;
    return {{name}};
  }

 private:
  // One worker's place in a call.
  struct Position {
    const Run& run;
    std::byte* scratch;
    Point shift{};  // In blocks, from the one for which the parts were made.
  };

  // A layer keeps denormals if a sample of its whole input says so, but that input is known only
  // afterwards. So the stages guess, and in the rare case that one was wrong, all run again.
  void compute(const Run& run) const override {
    const std::span states(states_.in(run.shared), stages_.size());
    std::uninitialized_value_construct(states.begin(), states.end());
    do {
      run_blocks(run);
    } while (correct_guesses(states));
    if (environment().verbose) log(run.call, states);
  }

  void run_blocks(const Run& run) const {
    run.team.run(parts_.blocks(), [&](int worker, Team::Tasks tasks) {
      Position position{run, scratch_.of_worker(worker, run.shared)};
      for (int64_t block = 0, next = 0; tasks.take(block); next = block + 1) {
        const Uninterrupted to_the_end;  // A task must not throw.
        const Point place = parts_.place_of(block);
        for (int axis = 0; axis < kAxes; ++axis)
          position.shift[axis] = parts_.cut(axis).shift(place[axis]);
        const std::vector<Part>& parts = parts_.at(place, block == next && parts_.can_roll(place));
        for (size_t stage = 0; stage < parts.size(); ++stage)
          run_part(parts[stage], stage, position);
      }
    });
  }

  void run_part(const Part& part, size_t stage, const Position& position) const {
    std::byte* const buffer = buffers_[stage].in(position.scratch);
    std::memmove(buffer + part.kept_place, buffer + parts_.buffer_bytes(stage) - part.kept_bytes,
                 part.kept_bytes);
    if (!part.action.plan) return;
    Point input_shift;
    Point output_shift;
    Box input;
    for (int axis = 0; axis < kAxes; ++axis) {
      input_shift[axis] = position.shift[axis] * parts_.cut(axis).input_step(stage);
      output_shift[axis] = position.shift[axis] * parts_.cut(axis).output_step(stage);
      input[axis] = shifted(part.input[axis], input_shift[axis]);
    }
    const auto locate = [&](const View& view) {
      return located(view, part.action.is_on_input_side(view) ? input_shift : output_shift,
                     position);
    };
    const Resources resources{{},
                              {{part_scratch_.in(position.scratch), size_t(part_scratch_bytes_)}}};
    const auto& plan = static_cast<const conv::ConvPlan&>(*part.action.plan);
    const conv::Layer& layer = stages_[stage].layer();
    StageState& state = states_.in(position.run.shared)[stage];
    part.action.with_call(locate, resources, [&](const Call& call) {
      const Clock::time_point start = environment().verbose ? Clock::now() : Clock::time_point();
      samples_[stage].look(input, state.findings, [&](const Point& pixel) {
        return layer.size_of_input(plan, call, pixel);
      });
      layer.run_part(plan, call, state.denormals);
      if (environment().verbose) state.time += (Clock::now() - start).count();
    });
  }

  Tensor located(const View& view, const Point& shift, const Position& position) const {
    Tensor tensor = view.tensor;
    if (view.memory == Memory::arena) {
      tensor.data = buffers_[view.index].in(position.scratch) + view.offset;
      return tensor;
    }
    const Call& call = position.run.call;
    const Tensor& whole = view.memory == Memory::input ? call.operands[view.index] : call.output;
    int64_t elements = shift[kBatch] * whole.strides[0];
    for (int axis = 2; axis < whole.shape.rank; ++axis)
      elements += shift[problem_axis(whole.shape.rank, axis)] * whole.strides[axis];
    tensor.data = moved(whole.data, view.offset + elements * size_of(whole.type));
    return tensor;
  }

  // Tells whether any was wrong. The first wrong one had the right input, so the runs come to an
  // end.
  bool correct_guesses(std::span<StageState> states) const {
    bool has_changed = false;
    for (size_t stage = 0; stage < states.size(); ++stage) {
      StageState& state = states[stage];
      const Denormals verdict = samples_[stage].verdict(state.findings);
      std::construct_at(&state.findings);
      if (std::exchange(state.denormals, verdict) != verdict) has_changed = true;
    }
    return has_changed;
  }

  // Each layer gets its usual line, with the mean time that a worker spent on it.
  void log(const Call& call, std::span<const StageState> states) const {
    for (size_t stage = 0; stage < states.size(); ++stage) {
      stages_[stage].action.with_call(without_data, call.resources, [&](const Call& whole) {
        log_call(stages_[stage].layer(), whole, Clock::duration(states[stage].time) / workers_);
      });
    }
  }

  std::vector<Stage> stages_;
  Point block_;
  int workers_;
  Parts parts_;
  std::vector<InputSample> samples_;
  Slot<StageState> states_;
  std::vector<Slot<std::byte>> buffers_;
  Slot<std::byte> part_scratch_;
  int64_t part_scratch_bytes_ = 0;
};

// Its operands are all the tensors that its stages read from outside.
class Pipeline final : public Operation {
 public:
  Pipeline(std::vector<Stage> stages, const Point& block)
      : Operation(stages.front().layer().cpu()), stages_(std::move(stages)), block_(block) {}

  void make_ready(const Plan& plan, const Call& call) const override {
    static_cast<const PipelinePlan&>(plan).for_each_part(
        [&](const Action& part) { part.operation->make_ready(*part.plan, call); });
  }

 private:
  std::unique_ptr<Plan> make_plan(const Call& call, int /*variant*/,
                                  const Cpu& /*cpu*/) const override {
    const int64_t blocks = Grid(pixels_of(call.output.shape), block_).count();
    const auto workers = int(std::min<int64_t>(call.resources.executor.workers, blocks));
    return std::make_unique<PipelinePlan>(stages_, block_, workers);
  }
  int variant_of(const Call& /*call*/) const override { return 0; }
  void execute(const Plan& plan, const Call& call) const override { plan.run(call, {}); }

  std::vector<Stage> stages_;
  Point block_;
};

}  // namespace

Action pipeline_of(std::span<const Stage> stages, const Point& block) {
  Action all{{}, stages.front().action.input, stages.back().action.output};
  std::vector<Stage> own(stages.begin(), stages.end());
  for (int index = 0; index < std::ssize(own); ++index) {
    Stage& stage = own[index];
    const auto rename = [&](View& view, int64_t from) {
      if (from > index) all.operands.push_back(view);
      view = from > index ? callers(Memory::input, int(all.operands.size()) - 1, view.tensor)
                          : callers(Memory::arena, index - int(from), view.tensor);
    };
    rename(stage.action.input, stage.input_from);
    for (size_t i = 0; i < stage.operands_from.size(); ++i)
      rename(stage.action.operands[i], stage.operands_from[i]);
    for (View& operand : stage.action.prologue_operands) rename(operand, kHuge);
    const bool is_last = index + 1 == std::ssize(own);
    stage.action.output =
        callers(is_last ? Memory::output : Memory::arena, index, stage.action.output.tensor);
  }
  all.operation = std::make_shared<Pipeline>(std::move(own), block);
  return all;
}

}  // namespace tilefold::impl::network
