// Views Python's arrays as Tilefold's tensors without copying them, and allocates results.
#pragma once

#include <forward_list>
#include <optional>
#include <string>
#include <vector>

#include "dlpack.hpp"

namespace tilefold::python {

/// A shape, or an option's value for each axis, as Python gives it.
using Axes = std::vector<int64_t>;

/// tilefold.Blocked: an array of shape (N, blocks, *spatial, 8 or 16).
struct Blocked {
  static Blocked checked(nb::handle array, std::optional<int64_t> channels);

  nb::object array;
  int64_t channels;
};

/// The `out` and `dtype` of a call. Either may be None.
struct Destination {
  nb::handle out;
  nb::handle dtype;
};

/// The shape, layout and type that a result has if the call allocates it.
struct Form {
  Dims shape;
  Layout layout;
  Type type;
};

/// A result, as the object that Python gets and as the tensor that the library writes.
struct Output {
  nb::object array;
  Tensor tensor;
};

/// Makes views of one call's arguments, and keeps their memory alive while the GIL is released.
/// `operation` and `name` are what an error calls the function and the argument.
class Views {
 public:
  explicit Views(const char* operation) : operation_(operation) {}

  ConstTensor input(nb::handle object, const char* name) { return view(object, name, false); }
  std::optional<ConstTensor> optional_input(nb::handle object, const char* name);
  Tensor output(nb::handle object, const char* name) { return view(object, name, true); }

  /// These view a post-op's operand, which is an array or a number, and a list or tuple of those.
  ConstTensor operand(nb::handle object, const char* name);
  std::vector<ConstTensor> operands(nb::handle objects);

  /// Gives `out`, whatever its shape, or else an uninitialised array. `dtype` overrides the type.
  Output result(Destination destination, const Form& form);

  /// Describes that result without allocating it, so the tensor has no data unless it is `out`.
  Tensor planned_result(Destination destination, const Form& form);

  /// Views a PyTorch tensor more quickly than `input` does. The caller keeps the tensor alive.
  ConstTensor torch_input(nb::handle tensor, const char* name);

  /// Has PyTorch allocate an uninitialised tensor with the dtype of `like`.
  Output torch_result(nb::handle like, const Dims& shape, const Dims& strides);

  /// Runs `work`, which writes the outputs, and tells autograd unless the library refused it.
  template <class Work>
  void write(const Work& work) const {
    try {
      work();
    } catch (const std::exception& exception) {
      const auto* error = dynamic_cast<const Error*>(&exception);
      if (error == nullptr || error->status() != TILEFOLD_INVALID_ARGUMENT) note_writes();
      throw;
    }
    note_writes();
  }

  /// Has work(tensor) write the result without the GIL, and returns the result's array.
  template <class Work>
  nb::object fill(const Output& result, const Work& work) const {
    write([&] {
      const nb::gil_scoped_release unlocked;
      work(result.tensor);
    });
    return result.array;
  }

  /// Makes the result and fills it, which is how most calls end.
  template <class Work>
  nb::object compute(Destination destination, const Form& form, const Work& work) {
    return fill(result(destination, form), work);
  }

  std::string about(const char* name) const { return std::string(operation_) + ": " + name; }

 private:
  Tensor view(nb::handle object, const char* name, bool writable);
  Imported imported(nb::handle object, const char* name, bool writable);
  void note_writes() const;

  const char* operation_;
  std::vector<nb::ndarray<nb::ro>> arrays_;
  std::vector<nb::object> torch_outputs_;
  std::forward_list<float> numbers_;
};

/// Refuses an array, of any type, that has masked elements or no memory. Other objects pass.
void require_values(nb::handle object, const std::string& subject);

/// Gives the layout that `tensor` has or was sliced from: channels-last if its strides do not tell.
Layout layout_of(const ConstTensor& tensor);

/// Gives the form of a result that is like `tensor`, or like it in all but its shape.
inline Form form_of(const ConstTensor& tensor, const Dims& shape) {
  return {shape, layout_of(tensor), tensor.type()};
}
inline Form form_of(const ConstTensor& tensor) { return form_of(tensor, tensor.shape()); }

nb::tuple to_tuple(const Dims& shape);

}  // namespace tilefold::python
