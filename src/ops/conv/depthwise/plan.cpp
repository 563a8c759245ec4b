// The plan for a depthwise layer with a small window. Its kernels read and write the caller's
// tensors as they are. A task computes some channels of a block of register tiles.
#include "ops/conv/plan.hpp"

#include "ops/conv/depthwise/kernels.hpp"
#include "ops/conv/direct/given_panels.hpp"
#include "ops/core/tiles/planar_tile.hpp"

namespace tilefold::impl::conv {
namespace {

class DepthwisePlan final : public ConvPlan {
 public:
  DepthwisePlan(const Problem& problem, const DepthwiseScheme& scheme, int workers, const Cpu& cpu)
      : ConvPlan(workers),
        problem_(problem),
        panels_(problem, cpu),
        image_((scheme.is_planar ? planar_tiles(problem.axes, problem.input, problem, cpu.target)
                                 : interleaved_tiles(problem, cpu))
                   .value()),
        grid_(image_.counts(), scheme.block),
        channels_(scheme.channels) {
    std::optional<TileKernel> planar;
    if (scheme.is_planar) planar = generate_planar_depthwise(problem, image_, cpu.target);
    kernels_ = {panels_.run, panels_.size, [&](int64_t channels) {
                  return planar ? *planar
                                : generate_interleaved_depthwise(problem, image_, scheme.block,
                                                                 channels, cpu);
                }};
    if (problem.given_weights) {
      given_.emplace(problem, panels_, panels_.count(), problem.is_padded(), cpu.target,
                     scratch_.each);
    }
  }

 private:
  // Tasks are in the order [block][channels].
  void convolve(const Pointers& pointers, const Team& team, std::byte* shared) const override {
    const int64_t parts = ceil_div(panels_.channels, channels_);
    const Point pixels = problem_.elements_of(problem_.along_axes(&Axis::output));
    team.run(grid_.count() * parts, [&](int worker, Team::Tasks tasks) {
      std::byte* const scratch = scratch_.of_worker(worker, shared);
      const Word* weights = given_ ? nullptr : pointers.weights;
      for (int64_t task = 0; tasks.take(task);) {
        if (weights == nullptr)
          weights = given_->pack({0, panels_.count()}, pointers, scratch).data();
        const Box tiles = grid_[task / parts];
        const Range channels = nth_block(panels_.channels, channels_, task % parts);
        compute_tiles(tiles, channels, weights, pointers);
        if (pointers.tally == nullptr) continue;
        pointers.tally->add({image_.outputs_of(tiles), channels, pointers.tensors, scratch},
                            pixels);
      }
    });
  }

  void compute_tiles(const Box& tiles, Range channels, const Word* weights,
                     const Pointers& pointers) const {
    TensorPointers tensors;
    TileArguments call = image_.arguments_for(tiles);
    call.tensors = tensors.data();
    for_each_row(tiles, kEverySheet, [&](const Point& corner) {
      const Point output = image_.first_output(corner);
      for (int64_t first = channels.begin; first < channels.end; first += call.channels) {
        const Panel panel = panels_[quotient(first, panels_.size)];
        for (size_t i = 0; i < problem_.tensors.size(); ++i) {
          tensors[i] = problem_.tensors[i].at(pointers.tensors[i], output, first);
        }
        call.input = problem_.input.at(pointers.input, image_.first_input(corner), first);
        call.factors = weights + panel.column * problem_.depth() + (first - panel.outputs.begin);
        call.factor_step = panel.width * kFloatBytes;
        call.first_channel = first;
        call.channels = std::min(channels.end, panel.outputs.end) - first;
        kernels_[panel.outputs.size()](call);
      }
    });
  }

  Problem problem_;
  Panels panels_;
  ImageTiles image_;
  Grid grid_;
  int64_t channels_;  // Those of a task.
  BySize<TileKernel> kernels_;
  std::optional<GivenPanels> given_;
};

}  // namespace

std::unique_ptr<ConvPlan> make_depthwise_plan(const Problem& problem, const DepthwiseScheme& scheme,
                                              int workers, const Cpu& cpu) {
  return std::make_unique<DepthwisePlan>(problem, scheme, workers, cpu);
}

}  // namespace tilefold::impl::conv
