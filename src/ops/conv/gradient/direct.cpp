// The direct plan of a weight gradient: dW[tap] = sum over pixels of x[pixel + tap] (x) g[pixel].
#include "ops/conv/gradient/kind.hpp"
#include "ops/conv/gradient/output_gradient.hpp"
#include "ops/conv/gradient/totals.hpp"
#include "ops/conv/plan.hpp"
#include "ops/core/block_totals.hpp"

namespace tilefold::impl::conv {
namespace {

class DirectGradient final : public ConvPlan {
 public:
  DirectGradient(const GradientProblem& problem, const GradientScheme& scheme, const Cpu& cpu)
      : ConvPlan(scheme.workers),
        problem_(problem),
        slices_(scheme.order.slices),
        grid_(problem.along_axes(&Axis::output), scheme.order.block),
        panels_(gradient_panels(problem, scheme.order, cpu)),
        parts_(panels_, scheme),
        totals_(problem, panels_, scheme, cpu.target, scratch_),
        input_(problem, panels_, reading_plan(problem, panels_, scheme.order),
               input_channels(panels_[0], {0, scheme.inputs}).size(), cpu.target, scratch_.each),
        gradient_(problem, panels_, scheme, cpu.target, scratch_.each),
        sum_floats_(totals_.sum_floats(panels_.widest())),
        sums_(scratch_.each.add<float>(capped_product(scheme.panels, sum_floats_))),
        block_bias_(scratch_.each.add<float>(panels_.widest())) {
    if (problem.given_weights) {
      terms_ = gradient_kind(panels_, scheme.order)
                   .make_sums(problem, panels_, scheme, input_.layout(), gradient_.strides(), cpu,
                              scratch_.each);
    }
    if (has_stretches(grid_.count(), scheme.order)) {
      stretches_.emplace(capped_product(scheme.panels, sum_floats_), cpu.target, scratch_.each);
    }
    if (problem.bias) {
      add_pixels_ = {panels_.run, panels_.size, [&](int64_t outputs) {
                       return generate_row_sum(cpu.target, outputs, gradient_.strides().type);
                     }};
    }
  }

 private:
  void convolve(const Pointers& given, const Team& team, std::byte* shared) const override {
    Pointers pointers = given;
    void* const input = const_cast<void*>(given.input);  // It is only read.
    if (problem_.is_exchanged) {
      pointers.input = given.tensors[0];
      pointers.tensors = &input;
    }
    team.run(slices_ * parts_.count(), [&](int worker, Team::Tasks tasks) {
      std::byte* scratch = scratch_.of_worker(worker, shared);
      for (int64_t task = 0; tasks.take(task);) {
        const int64_t slice = task / parts_.count();
        const GradientPart part = parts_[task % parts_.count()];
        float* const sums =
            sum_blocks(nth_share(grid_.count(), slices_, slice), part, pointers, scratch);
        if (sums == nullptr) return;
        for (int64_t i = 0; i < part.panels.size(); ++i) {
          totals_.take(slice, panels_[part.panels.begin + i], part.inputs, sums + i * sum_floats_,
                       pointers, shared);
        }
      }
    });
    totals_.finish(pointers, team, shared);
  }

  // Gives the sums, one for each of the part's panels, or none if the call is interrupted.
  float* sum_blocks(Range blocks, const GradientPart& part, const Pointers& pointers,
                    std::byte* scratch) const {
    float* sums = sums_.in(scratch);
    for (int64_t i = 0; i < blocks.size(); ++i) {
      if (is_interrupted()) return nullptr;
      add_block(blocks.begin + i, i % kStretchBlocks == 0, part, pointers, scratch);
      if (stretches_ && ((i + 1) % kStretchBlocks == 0 || i + 1 == blocks.size())) {
        sums = stretches_->add(sums_.in(scratch), {0, part.panels.size() * sum_floats_},
                               i < kStretchBlocks, scratch);
      }
    }
    return sums;
  }

  Range input_channels(const Panel& panel, Range inputs) const {
    if (panels_.kind->spans_groups) return panel.inputs;
    return {panel.inputs.begin + inputs.begin, panel.inputs.begin + inputs.end};
  }

  void add_block(int64_t index, bool is_first, const GradientPart& part, const Pointers& pointers,
                 std::byte* scratch) const {
    DirectSums::Block block{grid_[index], nullptr, nullptr, scratch, is_first, {}};
    const Upcoming next = Upcoming::of(problem_, pointers, grid_[index + 1]);
    Range staged;
    for (int64_t i = 0; i < part.panels.size(); ++i) {
      const Panel panel = panels_[part.panels.begin + i];
      float* sum = sums_.in(scratch) + i * sum_floats_;
      block.gradient = gradient_.stage(pointers.tensors[0], block.box, panel, scratch);
      if (terms_) {
        const Range channels = input_channels(panel, part.inputs);
        if (channels != staged) {
          input_.fill(pointers, block.box, channels, scratch);
          block.input = input_.origin(pointers.input, block.box, channels, scratch);
          terms_->take_input(block, part.inputs.size());
        }
        staged = channels;
        block.upcoming = next.share(part.panels.size(), i);
        terms_->add(block, panel, part.inputs.size(), sum);
      }
      if (totals_.wants_bias(part.inputs)) {
        add_bias(block, panel, sum + totals_.weight_floats(panel.width));
      }
    }
  }

  void add_bias(const DirectSums::Block& block, const Panel& panel, float* total) const {
    const RowSum& add = add_pixels_[panel.outputs.size()];
    const Strides& strides = gradient_.strides();
    float* sum = block.is_first ? total : block_bias_.in(block.scratch);
    std::fill_n(sum, panel.width, 0.F);
    for_each_row(at_origin(block.box), kEveryRow, [&](const Point& row) {
      add({strides.at(block.gradient, row), block.box[kWidth].size(),
           strides.pixel[kWidth] * size_of(strides.type), sum});
    });
    if (!block.is_first) std::transform(sum, sum + panel.width, total, total, std::plus());
  }

  GradientProblem problem_;
  int64_t slices_;
  Grid grid_;
  Panels panels_;
  GradientParts parts_;
  GradientTotals totals_;
  InputStage input_;
  OutputGradient gradient_;
  int64_t sum_floats_;
  Slot<float> sums_;  // One for each panel of a task.
  Slot<float> block_bias_;
  std::optional<BlockTotals> stretches_;
  std::unique_ptr<DirectSums> terms_;  // There is none if only the bias gradient is wanted.
  BySize<RowSum> add_pixels_;
};

}  // namespace

std::unique_ptr<ConvPlan> make_direct_gradient(const GradientProblem& problem,
                                               const GradientScheme& scheme, const Cpu& cpu) {
  return std::make_unique<DirectGradient>(problem, scheme, cpu);
}

}  // namespace tilefold::impl::conv
