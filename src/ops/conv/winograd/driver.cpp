// Y = A^T [ sum over channels of (G g G^T) . (B^T d B) ] A, in either schedule.
#include "ops/conv/driver.hpp"

#include "ops/conv/winograd/input.hpp"
#include "ops/conv/winograd/multiply.hpp"
#include "ops/conv/winograd/output.hpp"

namespace tilefold::impl::conv {
namespace {

class WinogradDriver final : public Driver {
 public:
  WinogradDriver(const Problem& problem, const WinogradPlan& plan, int workers, const Cpu& cpu)
      : Driver(workers),
        plan_(plan),
        tiling_(problem, plan.tile),
        longest_run_(std::min(plan.block, tiling_.columns())),
        panels_(problem, cpu.target),
        planes_(problem, panels_, plan),
        shared_planes_(shared_.add<float>(planes_.shared_floats)),
        private_planes_(private_.add<float>(planes_.private_floats)),
        transform_input_(problem, plan.tile, planes_, longest_run_, cpu.target, private_),
        multiply_(panels_, plan, planes_, tiling_.count(), cpu.target),
        transform_output_(problem, panels_, plan.tile, planes_, longest_run_, cpu, private_) {}

 private:
  // The memory that one worker's tasks use.
  struct Workspace {
    const Pointers& pointers;
    std::byte* scratch;
    float* inputs;
    float* products;
  };

  void compute(const Pointers& pointers, const Team& team, std::byte* shared) const override {
    const bool fused = plan_.schedule == Schedule::fused;
    const auto in_parallel = [&](int64_t count, const auto& run_task) {
      team.run(count, [&](int worker, Team::Tasks tasks) {
        std::byte* scratch = scratch_of(worker, shared);
        float* products = private_planes_.in(scratch);
        float* inputs = fused ? products + planes_.input_plane : shared_planes_.in(shared);
        for (int64_t task = 0; tasks.take(task);) {
          run_task(Workspace{pointers, scratch, inputs, products}, task);
        }
      });
    };
    const int64_t blocks = ceil_div(tiling_.count(), plan_.block);
    if (fused) {
      in_parallel(blocks, [&](const Workspace& space, int64_t index) {
        const Range block = nth_block(tiling_.count(), plan_.block, index);
        transform_inputs(space, block, {0, block.size()});
        finish_panels(space, block, {0, panels_.count()});
      });
      return;
    }
    for (int64_t index = 0; index < blocks; ++index) {
      const Range block = nth_block(tiling_.count(), plan_.block, index);
      in_parallel(ceil_div(block.size(), longest_run_), [&](const Workspace& space, int64_t part) {
        transform_inputs(space, block, nth_block(block.size(), longest_run_, part));
      });
      in_parallel(panels_.count(), [&](const Workspace& space, int64_t panel) {
        finish_panels(space, block, {panel, panel + 1});
      });
    }
  }

  // `part` counts from the block's first tile.
  void transform_inputs(const Workspace& space, Range block, Range part) const {
    float* row = space.inputs + part.begin * planes_.input_row;
    tiling_.for_each_run({block.begin + part.begin, block.begin + part.end},
                         [&](const TileRun& run) {
                           transform_input_(space.pointers.input, run, row, space.scratch);
                           row += run.tiles * planes_.input_row;
                         });
  }

  void finish_panels(const Workspace& space, Range block, Range panels) const {
    multiply_(space.inputs, space.pointers.transformed_weights, block.size(), panels,
              space.products);
    const float* row = space.products;
    tiling_.for_each_run(block, [&](const TileRun& run) {
      for (int64_t i = 0; i < panels.size(); ++i) {
        transform_output_(row + i * panels_.widest(), run, panels_[panels.begin + i],
                          space.pointers, space.scratch);
      }
      row += run.tiles * planes_.product_row;
    });
  }

  WinogradPlan plan_;
  Tiling tiling_;
  int64_t longest_run_;
  Panels panels_;
  PlaneLayout planes_;
  Slot<float> shared_planes_;
  Slot<float> private_planes_;
  InputTransform transform_input_;
  Multiplication multiply_;
  OutputTransform transform_output_;
};

}  // namespace

std::unique_ptr<Driver> make_winograd_driver(const Problem& problem, const WinogradPlan& plan,
                                             int workers, const Cpu& cpu) {
  return std::make_unique<WinogradDriver>(problem, plan, workers, cpu);
}

}  // namespace tilefold::impl::conv
