#include <string>

#include "cli/layer.hpp"
#include "cli/number_type.hpp"

namespace tilefold::cli {
namespace {

// The library has no object for a reorder, so there is nothing to prepare and no plan to ask for.
class ReorderLayer : public Layer {
 public:
  ReorderLayer(const Problem& problem, const Parameters& parameters)
      : input_(tensor_of(problem.input)),
        output_(tensor_of(problem.output)),
        axis_(static_cast<int32_t>(problem.quantized_axis)),
        extras_(problem, parameters) {
    explanation_.plan.name = std::string(number_type(problem.input.type).name) + " to " +
                             std::string(number_type(problem.output.type).name);
    explanation_.plan.details = problem.copies_bits() ? "keeps every bit" : "through f32";
    explanation_.reason = "A reorder has no rival plans.";
  }

  inspect::Explanation explain() const override { return explanation_; }
  size_t scratch_bytes() const override { return 0; }
  void prepare() const override {}

  void run(const Activations& tensors, std::span<std::byte> /*scratch*/) const override {
    reorder(with_data(input_, tensors.input), with_data(output_, tensors.output), extras_.call(),
            axis_);
  }

 private:
  ConstTensor input_;  // These two have no data.
  ConstTensor output_;
  int32_t axis_;
  CallExtras extras_;
  inspect::Explanation explanation_;
};

}  // namespace

std::unique_ptr<Layer> make_reorder_layer(const Problem& problem, const Parameters& parameters) {
  return std::make_unique<ReorderLayer>(problem, parameters);
}

}  // namespace tilefold::cli
