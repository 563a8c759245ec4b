#include "ops/conv/driver.hpp"
#include "ops/conv/direct/blocks.hpp"

namespace tilefold::impl::conv {
namespace {

class DirectDriver final : public Driver {
 public:
  DirectDriver(const Problem& problem, const DirectPlan& plan, int workers, const Cpu& cpu)
      : Driver(workers),
        extents_(problem.along_axes(&Axis::output)),
        block_(plan.block),
        panels_(problem, cpu.target),
        output_(problem, panels_, plan.block, cpu.target, private_),
        blocks_(problem, panels_, plan, cpu, output_, private_) {
    for (int axis = 0; axis < kAxes; ++axis) grid_[axis] = ceil_div(extents_[axis], block_[axis]);
  }

 private:
  void compute(const Pointers& pointers, const Team& team, std::byte* shared) const override {
    const int64_t panel_count = panels_.count();
    team.run(volume(grid_) * panel_count, [&](int worker, Team::Tasks tasks) {
      OutputBlock output{{}, {}, pointers, scratch_of(worker, shared)};
      int64_t block = -1;
      Range staged_inputs;
      std::span<const std::byte> next_input;
      for (int64_t task = 0; tasks.take(task);) {
        if (task / panel_count != block) {
          block = task / panel_count;
          output.box = box_of(block);
          staged_inputs = {};
          next_input = blocks_.dense_input(pointers.input, box_of(block + 1));
        }
        const int64_t index = task - block * panel_count;
        const Panel panel = panels_[index];
        if (panel.inputs != staged_inputs) blocks_.stage(output.box, panel, output);
        staged_inputs = panel.inputs;

        const Range share = nth_share(std::ssize(next_input), panel_count, index);
        output.channels = panel.outputs;
        output_.open(output);
        blocks_.compute(output.box, panel, output, next_input.subspan(share.begin, share.size()));
        output_.close(output);
      }
    });
  }

  Box box_of(int64_t block) const {
    const Point place = unravel(block, grid_);
    Box box;
    for (int i = 0; i < kAxes; ++i) box[i] = nth_block(extents_[i], block_[i], place[i]);
    return box;
  }

  Point extents_;
  Point block_;
  Point grid_{};
  Panels panels_;
  OutputStage output_;
  DirectBlocks blocks_;
};

}  // namespace

std::unique_ptr<Driver> make_direct_driver(const Problem& problem, const DirectPlan& plan,
                                           int workers, const Cpu& cpu) {
  return std::make_unique<DirectDriver>(problem, plan, workers, cpu);
}

}  // namespace tilefold::impl::conv
