// Y = A^T [ sum over channels of (G g G^T) . (B^T d B) ] A, where the sum is one GEMM a position.
#include "base/knob.hpp"
#include "ops/conv/direct_blocks.hpp"
#include "ops/conv/driver.hpp"
#include "ops/conv/winograd_input.hpp"

namespace tilefold::impl::conv {
namespace {

class WinogradDriver final : public Driver {
 public:
  WinogradDriver(const Problem& problem, const WinogradPlan& plan, int workers, const Cpu& cpu)
      : Driver(workers),
        plan_(plan),
        tiling_(problem, plan.tile),
        panels_(problem, cpu.target),
        planes_(problem, panels_, plan),
        shared_planes_(shared_.add<float>(planes_.shared_floats)),
        private_planes_(private_.add<float>(planes_.private_floats)),
        transform_input_(problem, plan.tile, planes_, longest_run(), cpu.target, private_),
        output_(problem, panels_, {1, 1, plan.tile.height, longest_run() * plan.tile.width},
                cpu.target, private_),
        direct_(problem, panels_, {{1, 1, plan.tile.height, plan.tile.width}}, cpu, output_,
                private_) {
    for (int64_t index = 0; index < panels_.count(); ++index) panel_list_.push_back(panels_[index]);
    const Matrix vertical = winograd_matrices(plan.tile.height, 3).output;
    const Matrix horizontal = winograd_matrices(plan.tile.width, 3).output;
    inverse_ = {panels_.run, panels_.size, [&](int64_t channels) {
                  return BySize<InverseTransform>(
                      problem.axes[kWidth].output, plan.tile.width, [&](int64_t columns) {
                        return generate_inverse_transform(cpu.target, vertical, horizontal,
                                                          int(channels), planes_.product_plane,
                                                          int(columns), output_.epilogue(kHeight));
                      });
                }};
    products_ = {tiling_.count(), plan.block, [&](int64_t tiles) {
                   return BySize<Product>(panels_.run, panels_.size, [&](int64_t channels) {
                     return product_kernel(tiles, channels, cpu);
                   });
                 }};
  }

 private:
  struct Product {
    ReduceKernel kernel;
    int64_t prefetch_steps;
    std::array<int, kPrefetchStreams> prefetch_lines;
  };

  // The memory that one worker's tasks use.
  struct Workspace {
    const Pointers& pointers;
    std::byte* scratch;
    float* inputs;
    float* products;
  };

  int64_t longest_run() const { return std::min(plan_.block, tiling_.columns()); }
  int64_t block_count() const { return ceil_div(tiling_.count(), plan_.block); }
  Range tiles_of(int64_t block) const { return nth_block(tiling_.count(), plan_.block, block); }
  bool is_fused() const { return plan_.schedule == Schedule::fused; }

  Product product_kernel(int64_t tiles, int64_t channels, const Cpu& cpu) const {
    const int64_t width = round_up(channels, panels_.lanes);
    Gemm gemm{.columns = tiles,
              .channels = static_cast<int>(width),
              .depth = panels_.group_inputs,
              .column_stride = planes_.input_row,
              .prefetch_output = knob("WPO", !is_fused()) != 0};
    const int64_t steps = gemm_prefetch_steps(cpu.target, gemm);
    if (knob("WPW", 1))
      gemm.prefetch_lines[0] = prefetch_lines(gemm.depth * width * kFloatBytes, steps);
    if (knob("WPV", 1))
      gemm.prefetch_lines[1] = prefetch_lines(tiles * planes_.input_row * kFloatBytes,
                                              steps * (is_fused() ? panels_.count() : 1));
    const Epilogue store{{}, {{.column = planes_.product_row}}};
    return {generate_gemm(cpu.target, gemm, store), steps, gemm.prefetch_lines};
  }

  void compute(const Pointers& pointers, const Team& team, std::byte* shared) const override {
    const auto workspace_of = [&](int worker) {
      std::byte* scratch = scratch_of(worker, shared);
      float* products = private_planes_.in(scratch);
      return Workspace{pointers, scratch,
                       is_fused() ? products + planes_.input_plane : shared_planes_.in(shared),
                       products};
    };
    if (is_fused()) {
      team.run(block_count(), [&](int worker, Team::Tasks tasks) {
        const Workspace space = workspace_of(worker);
        for (int64_t block = 0; tasks.take(block);) {
          const Range tiles = tiles_of(block);
          transform_inputs(space, tiles, tiles);
          multiply(space, tiles, panel_list_);
          transform_outputs(space, tiles, panel_list_);
        }
      });
      return;
    }
    for (int64_t block = 0; block < block_count(); ++block) {
      const Range tiles = tiles_of(block);
      team.run(ceil_div(tiles.size(), longest_run()), [&](int worker, Team::Tasks tasks) {
        for (int64_t task = 0; tasks.take(task);) {
          const Range part = nth_block(tiles.size(), longest_run(), task);
          transform_inputs(workspace_of(worker), tiles,
                           {tiles.begin + part.begin, tiles.begin + part.end});
        }
      });
      team.run(panels_.count(), [&](int worker, Team::Tasks tasks) {
        const Workspace space = workspace_of(worker);
        for (int64_t index = 0; tasks.take(index);) {
          multiply(space, tiles, {&panel_list_[index], 1});
          transform_outputs(space, tiles, {&panel_list_[index], 1});
        }
      });
    }
  }

  void transform_inputs(const Workspace& space, Range block, Range tiles) const {
    tiling_.for_each_run(tiles, [&](const TileRun& run) {
      transform_input_(space.pointers.input, run,
                       space.inputs + (run.tiles.begin - block.begin) * planes_.input_row,
                       space.scratch);
    });
  }

  const float* weights_of(const Workspace& space, const Panel& panel, int64_t position) const {
    return space.pointers.transformed_weights +
           (panel.column * plan_.tile.positions() + position * panel.width) * panels_.group_inputs;
  }

  // Each call prefetches the weights of the next, and its share of the next position's inputs.
  void multiply(const Workspace& space, Range tiles, std::span<const Panel> panels) const {
    const int64_t positions = plan_.tile.positions();
    const Panel& after_last =
        panels.back().outputs.end == panels_.channels ? panel_list_[0] : (&panels.back())[1];
    const BySize<Product>& by_channels = products_[tiles.size()];
    const Product& usual = by_channels[panels[0].outputs.size()];
    const PrefetchFeed weight_feed(nullptr, panels_.group_inputs * panels[0].width * kFloatBytes,
                                   usual.prefetch_steps, usual.prefetch_lines[0]);
    const PrefetchFeed input_feed(nullptr, tiles.size() * planes_.input_row * kFloatBytes,
                                  usual.prefetch_steps * std::ssize(panels),
                                  usual.prefetch_lines[1]);
    const Tap only_tap;
    float* product = nullptr;
    ReduceArguments call{.taps = &only_tap, .tap_count = 1, .tensors = &product};
    for (int64_t position = 0; position < positions; ++position) {
      const bool is_last = position + 1 == positions;
      call.input = space.inputs + position * planes_.input_plane;
      PrefetchFeed next_inputs =
          input_feed.from(is_last ? space.inputs : call.input + planes_.input_plane);
      for (const Panel& panel : panels) {
        const float* next_weights = &panel != &panels.back()
                                        ? weights_of(space, (&panel)[1], position)
                                    : is_last ? weights_of(space, after_last, 0)
                                              : weights_of(space, panels[0], position + 1);
        const Product& kernel = by_channels[panel.outputs.size()];
        call.weights = weights_of(space, panel, position);
        call.prefetch = {weight_feed.from(next_weights).take(0),
                         next_inputs.take(kernel.prefetch_steps)};
        product =
            space.products + position * planes_.product_plane + panel.column - panels[0].column;
        kernel.kernel(call);
      }
    }
  }

  void transform_outputs(const Workspace& space, Range tiles, std::span<const Panel> panels) const {
    tiling_.for_each_run(tiles, [&](const TileRun& run) {
      for (const Panel& panel : panels) {
        const OutputBlock output{run.box, panel.outputs, space.pointers, space.scratch};
        const float* products = space.products +
                                (run.tiles.begin - tiles.begin) * planes_.product_row +
                                panel.column - panels[0].column;
        output_.open(output);
        Box box = run.box;
        for (int64_t left = run.box[kWidth].begin; left < run.box[kWidth].end;
             left += plan_.tile.width) {
          box[kWidth] = {left, std::min(left + plan_.tile.width, run.box[kWidth].end)};
          transform_output(products, box, panel, output);
          products += planes_.product_row;
        }
        output_.close(output);
      }
    });
  }

  // One NaN or infinity would spoil the whole tile, so such a tile is computed again directly.
  void transform_output(const float* products, const Box& box, const Panel& panel,
                        const OutputBlock& output) const {
    TensorPointers tensors;
    output_.locate(output, {box[kBatch].begin, 0, box[kHeight].begin, box[kWidth].begin}, tensors);
    InverseArguments call{products, tensors.data(), box[kHeight].size()};
    inverse_[panel.outputs.size()][box[kWidth].size()](call);
    if (call.rejected == 0) return;
    direct_.stage(box, panel, output);
    direct_.compute(box, panel, output);
  }

  WinogradPlan plan_;
  Tiling tiling_;
  Panels panels_;
  std::vector<Panel> panel_list_;
  PlaneLayout planes_;
  Slot<float> shared_planes_;
  Slot<float> private_planes_;
  InputTransform transform_input_;
  OutputStage output_;
  DirectBlocks direct_;
  BySize<BySize<Product>> products_;          // By tiles, then channels.
  BySize<BySize<InverseTransform>> inverse_;  // By channels, then columns.
};

}  // namespace

std::unique_ptr<Driver> make_winograd_driver(const Problem& problem, const WinogradPlan& plan,
                                             int workers, const Cpu& cpu) {
  return std::make_unique<WinogradDriver>(problem, plan, workers, cpu);
}

}  // namespace tilefold::impl::conv
