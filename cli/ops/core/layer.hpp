// A layer: the library's object for a problem, behind one interface for all operations.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "api/inspect.hpp"
#include "cli/bench/activations.hpp"
#include "cli/ops/core/data.hpp"
#include "cli/ops/core/problem.hpp"
#include "tilefold/tilefold.hpp"

namespace tilefold::cli {

class Layer {
 public:
  virtual ~Layer() = default;

  virtual inspect::Explanation explain() const {
    return inspect::explain([this] { scratch_bytes(); });
  }
  virtual size_t scratch_bytes() const = 0;
  virtual void prepare() const = 0;

  /// Runs the problem on tensors in its layouts. If `scratch` is empty, the library uses its own.
  virtual void run(const Activations& tensors, std::span<std::byte> scratch) const = 0;
};

/// Makes the problem's layer, which shares the parameters' memory.
std::unique_ptr<Layer> make_layer(const Problem& problem, const Parameters& parameters);

/// A driver's `layer`, for a class that is constructed from the same arguments.
template <class Kind>
std::unique_ptr<Layer> construct(const Problem& problem, const Parameters& parameters) {
  return std::make_unique<Kind>(problem, parameters);
}

/// Explains the problem's plan, without making its activations.
inspect::Explanation explain_problem(const Problem& problem);

inline Tensor tensor_of(const Format& format, std::byte* data = nullptr) {
  return {{data, static_cast<Type>(format.type)}, format.shape, format.strides, format.block};
}

inline Tensor tensor_of(const Array& array) { return tensor_of(array.format(), array.data()); }

/// The same layout over other memory.
inline Tensor with_data(const ConstTensor& layout, std::byte* data) {
  return {{data, layout.type()}, layout.shape(), layout.strides(), layout.c_tensor()->block};
}

/// The problem's post-ops as the library takes them, with the operands that a layer holds.
std::vector<PostOp> post_ops_of(const Problem& problem, const Parameters& parameters);

/// What comes with each call: the other operands, the scales and the zero points.
class CallExtras {
 public:
  CallExtras(const Problem& problem, const Parameters& parameters);

  /// The result refers to this object.
  Call call(std::span<std::byte> scratch = {}) const;

 private:
  std::vector<Array> memory_;
  std::vector<ConstTensor> operands_;
  PerTensor<Quantizer> quantizers_;
};

}  // namespace tilefold::cli
