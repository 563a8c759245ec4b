// The layer of any problem that runs as a network.
#pragma once

#include <vector>

#include "cli/ops/core/layer.hpp"

namespace tilefold::cli {

/// A derived class builds the network, whose first input is the problem's.
class NetworkLayer : public Layer {
 public:
  inspect::Explanation explain() const override;
  size_t scratch_bytes() const override { return network_.scratch_bytes(inputs_, output_); }
  void prepare() const override { network_.prepare(inputs_, output_); }
  void run(const Activations& tensors, std::span<std::byte> scratch) const override;

 protected:
  NetworkLayer(const Problem& problem, Parameters parameters);

  Value add_input(const ConstTensor& tensor);

  /// The parameters must be among those that the layer keeps.
  Value apply_post_ops(Value x, const Problem& problem, const Parameters& parameters);

  Parameters parameters_;
  Network network_;

 private:
  mutable std::vector<ConstTensor> inputs_;  // The first one's data comes with each run.
  Tensor output_;                            // It has no data.
};

}  // namespace tilefold::cli
