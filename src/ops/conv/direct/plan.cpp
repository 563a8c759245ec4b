// The direct plan. A task computes one panel of one block, in all its phases. A call whose input
// has many zeros runs the sparse tasks instead.
#include "ops/conv/plan.hpp"
#include "ops/conv/direct/blocks.hpp"
#include "ops/conv/direct/given_panels.hpp"
#include "ops/conv/quantizer.hpp"
#include "ops/conv/sparse/tasks.hpp"

namespace tilefold::impl::conv {
namespace {

class DirectPlan final : public ConvPlan {
 public:
  DirectPlan(const Problem& problem, const DirectScheme& scheme, int workers, const Cpu& cpu)
      : ConvPlan(workers),
        problem_(problem),
        grid_(problem.along_axes(&Axis::output), scheme.block),
        panels_(problem, cpu),
        depth_(panels_.depth(problem)),
        sweep_(std::min(scheme.panels, panels_.count())),
        output_(problem, output_blocks(problem, panels_, scheme.block), cpu.target, scratch_.each),
        blocks_(problem, panels_, scheme, cpu, output_, scratch_.each) {
    if (problem.is_int8()) {
      quantizer_.emplace(problem, panels_, Quantizer::Use::direct, scratch_.shared);
    }
    if (problem.given_weights) {
      given_.emplace(problem, panels_, sweep_, problem.is_padded(), cpu.target, scratch_.each);
    }
    if (const std::optional<SparseScheme> sparse = sparse_scheme(problem, workers, cpu)) {
      ScratchLayout instead;  // A call runs one set of tasks or the other.
      sparse_ = std::make_unique<SparseTasks>(problem_, *sparse, cpu, instead);
      scratch_.each.add<std::byte>(std::max<int64_t>(instead.bytes() - scratch_.each.bytes(), 0));
    }
  }

 private:
  // Tasks are in the order [sweep][block][panel of the sweep].
  void convolve(const Pointers& given, const Team& team, std::byte* shared) const override {
    if (sparse_ && sparse_->suit(given)) return sparse_->run(given, team, scratch_, shared);
    Pointers pointers = given;
    TensorPointers tensors;
    if (quantizer_) quantizer_->lay_out(pointers, tensors, shared);
    const int64_t blocks = grid_.count();
    const Point pixels = problem_.elements_of(problem_.along_axes(&Axis::output));
    team.run(blocks * panels_.count(), [&](int worker, Team::Tasks tasks) {
      ConvBlock output{{}, {}, pointers, scratch_.of_worker(worker, shared)};
      Range sweep;
      std::span<const Word> weights;
      int64_t first_column = 0;
      int64_t block = -1;
      Box box;
      Range staged_inputs;
      Upcoming next;
      for (int64_t task = 0; tasks.take(task);) {
        if (!Range{sweep.begin * blocks, sweep.end * blocks}.contains(task)) {
          sweep = nth_block(panels_.count(), sweep_, task / blocks / sweep_);
          weights = given_ ? given_->pack(sweep, pointers, output.scratch)
                           : std::span(pointers.weights, panels_.total_width() * depth_);
          first_column = panels_[sweep.begin].column;
        }
        const auto [its_block, index] = std::div(task - sweep.begin * blocks, sweep.size());
        if (its_block != block) {
          block = its_block;
          box = grid_[block];
          output.box = problem_.elements_of(box);
          staged_inputs = {};
          next = Upcoming::of(problem_, pointers, grid_[block + 1]);
        }
        const Panel panel = panels_[sweep.begin + index];
        if (panel.inputs != staged_inputs) blocks_.stage(box, panel, output);
        staged_inputs = panel.inputs;

        output.channels = panel.outputs;
        output_.open(output);
        blocks_.compute(box, panel, weights, (panel.column - first_column) * depth_, output,
                        next.share(sweep.size(), index));
        output_.close(output);
        if (pointers.tally != nullptr) pointers.tally->add(output, pixels);
      }
    });
  }

  Problem problem_;
  Grid grid_;
  Panels panels_;
  int64_t depth_;  // The words in one output's sum.
  int64_t sweep_;  // The panels in a sweep.
  OutputStage output_;
  DirectBlocks blocks_;
  std::optional<Quantizer> quantizer_;
  std::optional<GivenPanels> given_;
  std::unique_ptr<SparseTasks> sparse_;
};

}  // namespace

std::unique_ptr<ConvPlan> make_direct_plan(const Problem& problem, const DirectScheme& scheme,
                                           int workers, const Cpu& cpu) {
  return std::make_unique<DirectPlan>(problem, scheme, workers, cpu);
}

}  // namespace tilefold::impl::conv
