// The layers that suit several operations without weights.
#pragma once

#include <optional>

#include "cli/ops/core/cropped_input.hpp"
#include "cli/ops/core/layer.hpp"

namespace tilefold::cli {

/// The layer for a class with a data gradient, such as Pool or Lrn. `kMake` makes its object.
template <class Operation, Operation (*kMake)(const Problem&, const Parameters&)>
class LayerWithGradient : public Layer {
 public:
  LayerWithGradient(const Problem& problem, const Parameters& parameters)
      : operation_(kMake(problem, parameters)),
        pass_(static_cast<Pass>(problem.direction.pass)),
        saves_input_(problem.saves_input),
        input_(problem),
        output_(tensor_of(problem.output)),
        result_(pass_ == Pass::forward ? output_ : input_.layout()),
        extras_(problem, parameters) {
    if (pass_ != Pass::forward) grad_output_ = output_;
  }

  size_t scratch_bytes() const override {
    return operation_.scratch_bytes(pass_, input_.layout(), grad_output_, result_, extras_.call());
  }

  void prepare() const override {
    operation_.prepare(pass_, input_.layout(), grad_output_, result_, extras_.call());
  }

  void run(const Activations& tensors, std::span<std::byte> scratch) const override {
    const Tensor input = input_.of(tensors.input);
    const Tensor output = with_data(output_, tensors.output);
    if (pass_ == Pass::forward) return operation_(input, output, extras_.call(scratch));
    operation_.backward(output, saves_input_ ? input_.of(tensors.saved_input) : input_.layout(),
                        input, extras_.call(scratch));
    input_.zero_the_rest(tensors.input);
  }

 private:
  Operation operation_;
  Pass pass_;
  bool saves_input_;
  CroppedInput input_;
  ConstTensor output_;  // These three have no data.
  ConstTensor result_;
  std::optional<ConstTensor> grad_output_;
  CallExtras extras_;
};

/// The layer for a function along an axis. The library has no object, so there is nothing to
/// prepare.
template <void (*kFunction)(const ConstTensor&, const Tensor&, int32_t axis, const Call&)>
class FunctionLayer : public Layer {
 public:
  FunctionLayer(const Problem& problem, const Parameters& parameters)
      : input_(tensor_of(problem.input)),
        output_(tensor_of(problem.output)),
        axis_(static_cast<int32_t>(problem.axis)),
        extras_(problem, parameters) {}

  inspect::Explanation explain() const override {
    return inspect::explain([this] { run({}, {}); });
  }
  size_t scratch_bytes() const override { return 0; }
  void prepare() const override {}

  void run(const Activations& tensors, std::span<std::byte> /*scratch*/) const override {
    kFunction(with_data(input_, tensors.input), with_data(output_, tensors.output), axis_,
              extras_.call());
  }

 private:
  ConstTensor input_;  // These two have no data.
  ConstTensor output_;
  int32_t axis_;
  CallExtras extras_;
};

}  // namespace tilefold::cli
