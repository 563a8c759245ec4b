// Runs consecutive layers of a PyTorch model in one call. Returning to Python between two layers
// would be slow, since a layer leaves the caches cold, and PyTorch would allocate each result.
#pragma once

#include <tuple>
#include <variant>
#include <vector>

#include "arrays.hpp"
#include "placement.hpp"

namespace tilefold::python {

/// A link is one layer of the chain, and a value is a tensor that links read or write. Values are
/// numbered: first the chain's inputs, and then the result of each link.
class Chain {
 public:
  /// Python describes a link by four things: a Layer, Pool or Lrn; the values that are its input
  /// and then its operands; the order of its result's axes, from the outermost in memory; and
  /// whether it is a linear layer, whose channels are the last axis.
  using LinkSpec = std::tuple<nb::object, std::vector<size_t>, std::vector<size_t>, bool>;

  /// `outputs` are the values to return. Every value has `type`.
  Chain(size_t input_count, const std::vector<LinkSpec>& links, const std::vector<size_t>& outputs,
        int32_t type);

  /// Returns new PyTorch tensors. Raises ValueError for shapes that a layer cannot take.
  nb::list run(const nb::tuple& inputs, int threads) const;

 private:
  struct Link {
    nb::object owner;
    std::variant<const Conv*, const Pool*, const Lrn*> layer;
    std::vector<size_t> reads;
    std::vector<size_t> order;
    bool is_linear;
    std::optional<size_t> output{};    // Its result's place among the outputs.
    std::vector<size_t> last_reads{};  // The values in the arena that no later link reads.
  };

  struct Value {
    Dims shape;
    Dims strides;
    void* data = nullptr;
    size_t offset = 0;  // In the arena, if it is there.
  };

  static Value result_of(const Link& link, const std::vector<Value>& values);
  size_t place(const Link& link, const Value& result, const std::vector<Value>& values,
               Placement& placement) const;
  Tensor view_of(const Value& value, const Link& link) const;
  void compute(std::vector<Value>& values, size_t arena_bytes, int threads) const;

  size_t input_count_;
  size_t output_count_;
  Type type_;
  std::vector<Link> links_;
};

}  // namespace tilefold::python
