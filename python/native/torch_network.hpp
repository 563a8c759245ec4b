// Runs a network on PyTorch's tensors and threads, and has PyTorch allocate the results.
#pragma once

#include <tuple>
#include <vector>

#include "network.hpp"

namespace tilefold::python {

class TorchNetwork {
 public:
  /// A result is described by a tensor that has its dtype, and by the order of its axes from the
  /// outermost in memory.
  using Result = std::tuple<nb::object, std::vector<size_t>>;

  /// The network must outlive it.
  TorchNetwork(SharedNetwork& network, std::vector<Result> results);

  /// Returns new tensors. Raises ValueError for shapes that the network cannot take.
  nb::list run(const nb::tuple& tensors, int threads);

  /// Gives the steps of the last call that ended well, or none.
  nb::list last_steps();

 private:
  // The data of its tensors may be gone.
  struct PastCall {
    std::vector<ConstTensor> inputs{};
    std::vector<Tensor> outputs{};
    int threads = 0;
  };

  SharedNetwork* network_;
  std::vector<Result> results_;
  PastCall last_;
};

}  // namespace tilefold::python
