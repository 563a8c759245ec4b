#include "ops/pool/plan.hpp"

namespace tilefold::impl::pool {
namespace {

OutputStage stage_for(const Problem& problem, const Blocking& blocking, const Target& target,
                      ScratchLayout& layout) {
  const OutputBlocks blocks{.extents = blocking.block,
                            .channels = blocking.panels,
                            .width = round_up(blocking.panels.size, target.lanes),
                            .is_aligned = true};
  return {problem, blocks, target, layout};
}

Box sources_of(const Walks& walks, Box results) {
  for (int axis = kDepth; axis < kAxes; ++axis) {
    results[axis] = walks[axis].sources_of(results[axis]);
  }
  return results;
}

// Whether a maximum can work on integers as they are stored, in whole words. Then no s32 is rounded
// to f32, and bytes go four to a lane.
bool can_pack(const Problem& problem, const Epilogue& epilogue, const Target& target) {
  const Epilogue::Access& output = epilogue.tensors[0];
  const bool has_short_vectors = size_of(output.type) < kFloatBytes &&
                                 (output.channel != 1 || has_vector_blocks(problem.input, target));
  const auto is_whole = [&](int64_t count) {
    return count * size_of(output.type) % kFloatBytes == 0;
  };
  return output.type == problem.input.type && !has_short_vectors && epilogue.post_ops.empty() &&
         is_whole(problem.channels) && is_whole(output.row) && is_whole(output.column);
}

PoolLanes forward_lanes(const Problem& problem, const Epilogue& epilogue, const Target& target) {
  constexpr int64_t kMostBytesInSum = 1 << 23;
  const Type type = problem.input.type;
  if (!is_integer(type)) return PoolLanes::f32;
  if (problem.kind == Kind::max) {
    return can_pack(problem, epilogue, target) ? PoolLanes::packed : PoolLanes::s32;
  }
  const bool sum_fits =
      size_of(type) == 1 && volume(along(problem.axes, &Axis::taps)) <= kMostBytesInSum;
  return sum_fits ? PoolLanes::s32 : PoolLanes::f32;
}

}  // namespace

PoolPlan::PoolPlan(const Problem& problem, const Cpu& cpu, int workers)
    : Plan(workers),
      problem_(problem),
      blocking_(choose_blocking(problem, cpu, workers)),
      output_(stage_for(problem, blocking_, cpu.target, scratch_.each)) {
  if (problem.reads_input()) {
    input_.emplace(problem.input, blocking_.inputs, blocking_.panels, cpu.target, scratch_.each);
  }
  problem.grad_output ? plan_backward(cpu.target) : plan_forward(cpu.target);
}

void PoolPlan::plan_forward(const Target& target) {
  const bool is_max = problem_.kind == Kind::max;
  Sweep::Layout layout{.source = input_->strides(), .epilogue = output_.epilogue(kHeight)};
  layout.lanes = forward_lanes(problem_, layout.epilogue, target);
  to_result_.emplace(is_max ? Fold::max : Fold::mean, problem_.forward, layout, blocking_.panels,
                     target);
}

void PoolPlan::plan_backward(const Target& target) {
  const ChannelCut panels = blocking_.panels;
  grad_output_.emplace(*problem_.grad_output, blocking_.outputs, panels, target, scratch_.each);
  note_strides_ = Strides::dense(blocking_.outputs, round_up(panels.size, target.lanes));
  notes_ = scratch_.each.add<float>(note_strides_.pixel[kBatch]);
  const Epilogue to_notes{{}, {{note_strides_.pixel[kHeight], note_strides_.pixel[kWidth]}}};
  const Epilogue to_result = output_.epilogue(kHeight);
  const auto sweep = [&](Fold fold, const Walks& walks, const Strides& source, const Epilogue& to) {
    return Sweep(fold, walks, {source, note_strides_, problem_.inputs(), to}, panels, target);
  };
  if (problem_.kind == Kind::max) {
    to_notes_ = sweep(Fold::place_of_max, problem_.forward, input_->strides(), to_notes);
    to_result_ = sweep(Fold::routed_sum, problem_.backward, grad_output_->strides(), to_result);
    return;
  }
  Walks pointwise;
  std::ranges::transform(problem_.forward, pointwise.begin(), &Walk::pointwise);
  to_notes_ = sweep(Fold::mean, pointwise, grad_output_->strides(), to_notes);
  to_result_ = sweep(Fold::sum, problem_.backward, note_strides_, to_result);
}

Explanation PoolPlan::explain() const {
  const bool stages = (input_ && Source::is_planar(problem_.input)) ||
                      (problem_.grad_output && Source::is_planar(*problem_.grad_output)) ||
                      output_.stages();
  const char* const method =
      !grad_output_ ? "Each lane folds one channel's windows."
      : input_
          ? "The maxima are found again, and each input gathers the gradients of those it holds."
          : "Each input gathers its share of the gradients of the windows that hold it.";
  const Point& block = blocking_.block;
  return {{concat(grad_output_ ? "gather" : "fold", stages ? " staged" : ""),
           concat("blocks of ", block[kDepth], "x", block[kHeight], "x", block[kWidth],
                  " results by ", blocking_.panels.size, " channels")},
          concat(method, stages ? " Channels that lie apart pass through scratch." : "")};
}

// Tasks are in the order [image][panel][block].
void PoolPlan::compute(const Run& run) const {
  const Point results = problem_.results();
  const Grid grid(results, blocking_.block);
  const int64_t blocks = grid.count() / results[kBatch];
  const ChannelCut cut = blocking_.panels;
  const int64_t panels = ceil_div(cut.total, cut.size);
  const void* const input = run.call.input_values().data;
  scratch_.for_each_task(
      run.team, run.shared, grid.count() * panels, [&](std::byte* own, int64_t task) {
        const auto [unused, image, panel, index] =
            unravel(task, {1, results[kBatch], panels, blocks});
        const OutputBlock block{grid[image * blocks + index], nth_block(cut.total, cut.size, panel),
                                run.extras.tensors, own};
        grad_output_ ? backward(block, input, run.call.output.data) : forward(block, input);
      });
}

void PoolPlan::forward(const OutputBlock& block, const void* input) const {
  const Box inputs = sources_of(problem_.forward, block.box);
  deliver(block, input_->open(input, inputs, block.channels, block.scratch), {});
}

void PoolPlan::backward(const OutputBlock& block, const void* input,
                        const void* grad_output) const {
  const Box outputs = sources_of(problem_.backward, block.box);
  const Patch gradient = grad_output_->open(grad_output, outputs, block.channels, block.scratch);
  const Patch notes{notes_.in(block.scratch), corner_of(outputs)};
  const Patch source = input_ ? input_->open(input, sources_of(problem_.forward, outputs),
                                             block.channels, block.scratch)
                              : gradient;
  void* note = nullptr;
  (*to_notes_)(outputs, block.channels.size(), source, {}, [&](const Point& pixel) {
    note = const_cast<void*>(notes.at(note_strides_, pixel));
    return &note;
  });
  deliver(block, input_ ? gradient : notes, notes);
}

void PoolPlan::deliver(const OutputBlock& block, const Patch& source, const Patch& places) const {
  TensorPointers tensors;
  output_.open(block);
  (*to_result_)(block.box, block.channels.size(), source, places, [&](const Point& pixel) {
    output_.locate(block, pixel, tensors);
    return tensors.data();
  });
  output_.close(block);
}

}  // namespace tilefold::impl::pool
