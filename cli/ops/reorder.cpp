#include "cli/ops/core/layer.hpp"

namespace tilefold::cli {
namespace {

// The library has no object for a reorder, so there is nothing to prepare.
class ReorderLayer : public Layer {
 public:
  ReorderLayer(const Problem& problem, const Parameters& parameters)
      : input_(tensor_of(problem.input)),
        output_(tensor_of(problem.output)),
        axis_(static_cast<int32_t>(problem.quantized_axis)),
        extras_(problem, parameters) {}

  inspect::Explanation explain() const override {
    return inspect::explain([this] { run({}, {}); });
  }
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
};

}  // namespace

std::unique_ptr<Layer> make_reorder_layer(const Problem& problem, const Parameters& parameters) {
  return std::make_unique<ReorderLayer>(problem, parameters);
}

}  // namespace tilefold::cli
