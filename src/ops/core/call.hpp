// A call is one use of any operation: its pass, its tensors, and the caller's threads and memory.
#pragma once

#include <optional>
#include <span>

#include "base/quantization.hpp"
#include "base/tensor.hpp"
#include "ops/core/scratch.hpp"

namespace tilefold::impl {

// These have the C ABI's numbers.
enum class Pass : int32_t { forward, backward_data, backward_weights };

// Each tensor is named for its part in the forward pass. In a backward pass, `output` holds the
// output's gradient, and the wanted gradient is written to `input`, or to `weights` and `bias`.
struct Call {
  Pass pass{};
  Tensor input{};
  Tensor output{};
  std::optional<Tensor> weights{};  // For an operation that does not hold its own.
  std::optional<Tensor> bias{};
  std::optional<Tensor> saved_input{};  // The input, if `input` receives its gradient.

  // A convolution layer measures its output for a norm, if it gets a table (ops/core/pieces.hpp).
  std::optional<Tensor> moments{};

  std::span<const Tensor> operands{};  // For post-ops.
  Quantizations quantization{};
  int axis = 0;  // For an operation that works along one.
  Resources resources{};
  std::span<const Tensor> prologue_operands{};  // For a convolution's prologue.

  // The C ABI requires the weights wherever it takes them.
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access)
  const Tensor& given_weights() const { return weights.value(); }

  const Tensor& input_values() const { return saved_input ? *saved_input : input; }

  const Tensor& result() const {
    if (pass == Pass::forward) return output;
    return pass == Pass::backward_data ? input : given_weights();
  }
};

// Refuses operands where there are no post-ops to take them.
void require_no_operands(size_t count);

// The part that one tensor plays in a call.
struct Role {
  const Tensor* tensor;  // None if the call lacks it.
  const char* name;      // As messages say it.
  bool is_written;
};

// The roles of all a call's tensors, with the checks that operations make on them.
struct Roles {
  explicit Roles(const Call& call);

  // Calls visit(role) for each tensor that the call has.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (const Role& role : {input, saved_input, weights, bias, output, moments}) {
      if (role.tensor != nullptr) visit(role);
    }
  }

  // Refuses a result whose elements share memory with each other.
  void require_writable_results() const;

  // Refuses unwritable results, and any tensor that holds integers or does not have `shape`.
  void require_real_and_alike(const Shape& shape) const;

  // Refuses a result that shares memory with another tensor.
  void require_no_overlap() const;

  Role input;
  Role saved_input;
  Role weights;
  Role bias;
  Role output;
  Role moments;
};

}  // namespace tilefold::impl
