#include <optional>

#include "cli/ops/core/layer.hpp"

namespace tilefold::cli {
namespace {

class LrnLayer : public Layer {
 public:
  explicit LrnLayer(const Problem& problem)
      : lrn_(problem.lrn.size,
             {.alpha = problem.lrn.alpha,
              .beta = problem.lrn.beta,
              .k = problem.lrn.k,
              .region = problem.lrn.within ? LrnRegion::within_channel : LrnRegion::across_channels,
              .convention = LrnConvention::onednn}),
        pass_(static_cast<Pass>(problem.direction.pass)),
        layout_(tensor_of(problem.input)) {
    if (pass_ != Pass::forward) grad_output_ = layout_;
  }

  size_t scratch_bytes() const override {
    return lrn_.scratch_bytes(pass_, layout_, grad_output_, layout_);
  }

  void prepare() const override { lrn_.prepare(pass_, layout_, grad_output_, layout_); }

  void run(const Activations& tensors, std::span<std::byte> scratch) const override {
    const Tensor input = with_data(layout_, tensors.input);
    const Tensor output = with_data(layout_, tensors.output);
    if (pass_ == Pass::forward) {
      lrn_(input, output, {.scratch = scratch});
    } else {
      lrn_.backward(output, with_data(layout_, tensors.saved_input), input, {.scratch = scratch});
    }
  }

 private:
  Lrn lrn_;
  Pass pass_;
  ConstTensor layout_;  // Of every tensor. These two have no data.
  std::optional<ConstTensor> grad_output_;
};

}  // namespace

std::unique_ptr<Layer> make_lrn_layer(const Problem& problem) {
  return std::make_unique<LrnLayer>(problem);
}

}  // namespace tilefold::cli
