// Y = A^T [ sum over channels of (G g G^T) . (B^T d B) ] A, in either schedule.
#include "ops/conv/driver.hpp"

#include "ops/conv/quantizer.hpp"
#include "ops/conv/winograd/input.hpp"
#include "ops/conv/winograd/multiply.hpp"
#include "ops/conv/winograd/output.hpp"
#include "ops/conv/winograd/weights.hpp"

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
        shared_planes_(space_.shared.add<float>(planes_.shared_floats)),
        private_planes_(space_.each.add<float>(planes_.private_floats)),
        transform_input_(TiledTensor::input_of(problem, planes_.depth), plan.tile,
                         input_transform_shape(problem, plan.tile, planes_.input_plane),
                         planes_.input_row, longest_run_, cpu.target, space_.each),
        multiply_(panels_, plan, planes_, tiling_.count(), cpu.target),
        transform_output_(problem, panels_, plan.tile, planes_, longest_run_, cpu, space_.each) {
    if (problem.is_int8())
      quantizer_.emplace(problem, panels_, Quantizer::Use::winograd, space_.shared);
    if (!problem.given_weights) return;
    constexpr int64_t kSmallPiece = 32;  // Its inputs. It stays near L1 between its two steps.
    piece_depth_ = plan.streams_weights() ? planes_.depth : std::min(kSmallPiece, planes_.depth);
    transform_weights_.emplace(*problem.given_weights, panels_, plan.tile, piece_depth_,
                               planes_.depth, cpu.target, space_.each);
    weights_ =
        plan.streams_weights()
            ? space_.each.add<float>(plan.tile.positions() *
                                     weight_plane(piece_depth_, panels_.widest()))
            : space_.shared.add<float>(transformed_weight_bytes(panels_, plan.tile) / kFloatBytes);
  }

 private:
  // The memory that one worker's tasks use.
  struct Memory {
    const Pointers& pointers;
    std::byte* scratch;
    float* inputs;
    float* products;
    const float* weights;
  };

  void compute(const Pointers& given, const Team& team, std::byte* shared) const override {
    Pointers pointers = given;
    TensorPointers tensors;
    if (quantizer_) quantizer_->lay_out(pointers, tensors, shared);
    const bool fused = plan_.schedule == Schedule::fused;
    const float* weights = transform_weights_ ? weights_.in(shared) : pointers.transformed_weights;
    const auto in_parallel = [&](int64_t count, const auto& run_task) {
      team.run(count, [&](int worker, Team::Tasks tasks) {
        std::byte* scratch = space_.of_worker(worker, shared);
        float* products = private_planes_.in(scratch);
        float* inputs = fused ? products + planes_.input_plane : shared_planes_.in(shared);
        for (int64_t task = 0; tasks.take(task);) {
          run_task(Memory{pointers, scratch, inputs, products, weights}, task);
        }
      });
    };
    if (transform_weights_ && !plan_.streams_weights()) {
      in_parallel(pieces() * panels_.count(), [&](const Memory& memory, int64_t task) {
        const int64_t index = task % panels_.count();
        const Range inputs = nth_block(panels_.group_inputs, piece_depth_, task / panels_.count());
        const Panel panel = panels_[index];
        const int64_t offset =
            transformed_offset(panels_, plan_.tile, index) + inputs.begin * panel.width;
        (*transform_weights_)(pointers.given_weights, panel, inputs, weights_.in(shared) + offset,
                              memory.scratch);
      });
    }
    const int64_t blocks = ceil_div(tiling_.count(), plan_.block);
    if (fused) {
      in_parallel(blocks, [&](const Memory& memory, int64_t index) {
        const Range block = nth_block(tiling_.count(), plan_.block, index);
        transform_inputs(memory, block, {0, block.size()});
        finish_panels(memory, block, {0, panels_.count()});
      });
      return;
    }
    for (int64_t index = 0; index < blocks; ++index) {
      const Range block = nth_block(tiling_.count(), plan_.block, index);
      in_parallel(ceil_div(block.size(), longest_run_), [&](const Memory& memory, int64_t part) {
        transform_inputs(memory, block, nth_block(block.size(), longest_run_, part));
      });
      in_parallel(panels_.count(), [&](const Memory& memory, int64_t panel) {
        finish_panels(memory, block, {panel, panel + 1});
      });
    }
  }

  int64_t pieces() const { return ceil_div(panels_.group_inputs, piece_depth_); }

  // `part` counts from the block's first tile.
  void transform_inputs(const Memory& memory, Range block, Range part) const {
    float* row = memory.inputs + part.begin * planes_.input_row;
    const Range tiles{block.begin + part.begin, block.begin + part.end};
    tiling_.for_each_run(tiles, [&](const TileRun& run) {
      for (int64_t i = 0; i * planes_.depth < panels_.group_inputs; ++i) {
        const Range channels = nth_block(panels_.group_inputs, planes_.depth, i);
        transform_input_(memory.pointers.input, run, channels,
                         row + planes_.input_offset(channels.begin), memory.scratch,
                         memory.pointers.padding);
      }
      row += run.tiles * planes_.input_row;
    });
  }

  void stream_weights(const Memory& memory, int64_t tiles, const Panel& panel) const {
    float* weights = weights_.in(memory.scratch);
    for (int64_t piece = 0; piece < pieces(); ++piece) {
      const Range inputs = nth_block(panels_.group_inputs, piece_depth_, piece);
      (*transform_weights_)(memory.pointers.given_weights, panel, inputs, weights, memory.scratch);
      multiply_.add_channels(memory.inputs, weights, tiles, panel, inputs, memory.products);
    }
  }

  void finish_panels(const Memory& memory, Range block, Range panels) const {
    const Panel first = panels_[panels.begin];
    if (plan_.streams_weights()) {
      stream_weights(memory, block.size(), first);
    } else {
      multiply_(memory.inputs, memory.weights, block.size(), panels, memory.products);
    }
    const float* row = memory.products;
    tiling_.for_each_run(block, [&](const TileRun& run) {
      for (int64_t i = 0; i < panels.size(); ++i) {
        transform_output_(row + i * panels_.widest(), run, panels_[panels.begin + i],
                          memory.pointers, memory.scratch);
      }
      row += run.tiles * planes_.product_row(first.width);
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
  std::optional<Quantizer> quantizer_;

  // For weights that come with the call.
  std::optional<GivenWeightTransform> transform_weights_;
  int64_t piece_depth_ = 1;
  Slot<float> weights_;  // Each worker's own if they are streamed.
};

}  // namespace

std::unique_ptr<Driver> make_winograd_driver(const Problem& problem, const WinogradPlan& plan,
                                             int workers, const Cpu& cpu) {
  return std::make_unique<WinogradDriver>(problem, plan, workers, cpu);
}

}  // namespace tilefold::impl::conv
