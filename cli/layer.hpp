// A problem as the library runs it.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "api/inspect.hpp"
#include "cli/activations.hpp"
#include "cli/data.hpp"
#include "cli/problem.hpp"
#include "tilefold/tilefold.hpp"

namespace tilefold::cli {

class Layer {
 public:
  virtual ~Layer() = default;

  virtual inspect::Explanation explain() const = 0;
  virtual size_t scratch_bytes() const = 0;
  virtual void prepare() const = 0;

  /// The tensors have the problem's layouts. Without scratch, the library uses its own.
  virtual void run(const Activations& tensors, std::span<std::byte> scratch) const = 0;
};

/// A layer shares the parameters' memory.
std::unique_ptr<Layer> make_layer(const Problem& problem, const Parameters& parameters);
std::unique_ptr<Layer> make_conv_layer(const Problem& problem, const Parameters& parameters);
std::unique_ptr<Layer> make_lrn_layer(const Problem& problem);

/// The plan, without making the activations.
inspect::Explanation explain_problem(const Problem& problem);

inline Tensor tensor_of(const View& view) { return {view.data, view.shape, view.strides}; }

/// The same layout over other memory.
inline Tensor with_data(const ConstTensor& layout, float* data) {
  return {data, layout.shape(), layout.strides()};
}

}  // namespace tilefold::cli
