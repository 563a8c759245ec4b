#include <optional>

#include "cli/ops/core/cropped_input.hpp"
#include "cli/ops/core/layer.hpp"

namespace tilefold::cli {
namespace {

Pool pool_of(const Problem& problem, const Parameters& parameters) {
  const WindowOptions window(problem.shape);
  return {static_cast<PoolKind>(problem.pool_kind),
          window.kernel,
          {.stride = window.stride,
           .padding = Padding::sides(window.before, window.after),
           .dilation = window.dilation,
           .post_ops = post_ops_of(problem, parameters)}};
}

class PoolLayer : public Layer {
 public:
  PoolLayer(const Problem& problem, const Parameters& parameters)
      : pool_(pool_of(problem, parameters)),
        pass_(static_cast<Pass>(problem.direction.pass)),
        saves_input_(problem.saves_input()),
        input_(problem),
        output_(tensor_of(problem.output)),
        result_(pass_ == Pass::forward ? output_ : input_.layout()),
        extras_(problem, parameters) {
    if (pass_ != Pass::forward) grad_output_ = output_;
  }

  size_t scratch_bytes() const override {
    return pool_.scratch_bytes(pass_, input_.layout(), grad_output_, result_, extras_.call());
  }

  void prepare() const override {
    pool_.prepare(pass_, input_.layout(), grad_output_, result_, extras_.call());
  }

  void run(const Activations& tensors, std::span<std::byte> scratch) const override {
    const Tensor input = input_.of(tensors.input);
    const Tensor output = with_data(output_, tensors.output);
    if (pass_ == Pass::forward) return pool_(input, output, extras_.call(scratch));
    pool_.backward(output, saves_input_ ? input_.of(tensors.saved_input) : input_.layout(), input,
                   extras_.call(scratch));
    input_.zero_the_rest(tensors.input);
  }

 private:
  Pool pool_;
  Pass pass_;
  bool saves_input_;
  CroppedInput input_;
  ConstTensor output_;  // These three have no data.
  ConstTensor result_;
  std::optional<ConstTensor> grad_output_;
  CallExtras extras_;
};

}  // namespace

std::unique_ptr<Layer> make_pool_layer(const Problem& problem, const Parameters& parameters) {
  return std::make_unique<PoolLayer>(problem, parameters);
}

}  // namespace tilefold::cli
