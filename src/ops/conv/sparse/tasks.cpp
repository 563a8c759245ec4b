#include "ops/conv/sparse/tasks.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/memory.hpp"
#include "ops/core/output_meter.hpp"

namespace tilefold::impl::conv {

SparseTasks::SparseTasks(const Problem& problem, const SparseScheme& scheme, const Cpu& cpu,
                         ScratchLayout& layout)
    : problem_(problem),
      grid_(problem.along_axes(&Axis::output), scheme.blocks.block),
      panels_(problem, cpu),
      bundle_(scheme.cut.bundle),
      sweep_(ceil_div(std::min(scheme.blocks.panels, panels_.count()), bundle_)),
      most_share_(scheme.cut.most_share()),
      sampler_(problem, most_share_, cpu.target),
      dense_output_(problem, output_blocks(problem, panels_, scheme.blocks.block), cpu.target,
                    layout),
      dense_(problem, panels_, scheme.blocks, cpu, dense_output_, layout),
      sparse_(problem, panels_, scheme, dense_.input_layout(), cpu, layout) {
  if (problem.given_weights) {
    given_.emplace(problem, panels_, sweep_ * bundle_, true, cpu.target, layout);
  }
  plan_bytes_made() += int64_t{sizeof(SparseTasks)};
}

// Tasks are in the order [sweep][block][bundle of the sweep].
void SparseTasks::run(const Pointers& pointers, const Team& team, const Scratch& scratch,
                      std::byte* shared) const {
  const int64_t blocks = grid_.count();
  const int64_t bundles = ceil_div(panels_.count(), bundle_);
  const int64_t depth = panels_.depth(problem_);
  const Point pixels = problem_.elements_of(problem_.along_axes(&Axis::output));
  team.run(blocks * bundles, [&](int worker, Team::Tasks tasks) {
    ConvBlock output{{}, {}, pointers, scratch.of_worker(worker, shared)};
    Range sweep;
    std::span<const Word> weights;
    int64_t block = -1;
    Box box;
    bool is_sparse = false;
    Upcoming next;
    const auto offset_of = [&](int64_t panel) {
      return (panel - sweep.begin * bundle_) * panels_.widest() * depth;
    };
    for (int64_t task = 0; tasks.take(task);) {
      if (!Range{sweep.begin * blocks, sweep.end * blocks}.contains(task)) {
        sweep = nth_block(bundles, sweep_, task / blocks / sweep_);
        const Range swept = nth_block(panels_.count(), sweep_ * bundle_, sweep.begin / sweep_);
        weights = given_ ? given_->pack(swept, pointers, output.scratch)
                         : std::span(pointers.weights, panels_.total_width() * depth);
      }
      const auto [its_block, index] = std::div(task - sweep.begin * blocks, sweep.size());
      const Range own = nth_block(panels_.count(), bundle_, sweep.begin + index);
      const Panel first = panels_[own.begin];
      if (its_block != block) {
        block = its_block;
        box = grid_[block];
        output.box = problem_.elements_of(box);
        next = Upcoming::of(problem_, pointers, grid_[block + 1]);
        dense_.stage(box, first, output);
        is_sparse =
            sparse_.list(box, dense_.input_of(box, first, output), output.scratch) <= most_share_;
      }
      const Upcoming upcoming = next.share(sweep.size(), index);
      for (int64_t i = own.begin; i < own.end && !is_sparse; ++i) {
        const Panel panel = panels_[i];
        output.channels = panel.outputs;
        dense_output_.open(output);
        dense_.compute(box, panel, weights, offset_of(i), output,
                       upcoming.share(own.size(), i - own.begin));
        dense_output_.close(output);
      }
      output.channels = {first.outputs.begin, panels_[own.end - 1].outputs.end};
      if (is_sparse) {
        const int64_t after = index + 1 < sweep.size() ? offset_of(own.end) : 0;
        sparse_.compute(box, {&weights[offset_of(own.begin)], &weights[after]}, output,
                        upcoming.input);
      }
      if (pointers.tally != nullptr) pointers.tally->add(output, pixels);
    }
  });
}

}  // namespace tilefold::impl::conv
