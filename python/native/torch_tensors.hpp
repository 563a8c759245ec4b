// Reads PyTorch's tensors through their own attributes. Their DLPack export takes longer than a
// small layer, loses a lazy negation, and makes up an address for a tensor that has no memory.
#pragma once

#include "dlpack.hpp"

namespace tilefold::python {

/// This never imports PyTorch. The other functions need it to have returned true.
bool is_torch_tensor(nb::handle object);

bool is_on_cpu(nb::handle tensor);

/// Whether its sign is in a flag, and not in its memory.
bool is_negated(nb::handle tensor);

/// Whether all its elements are in the CPU's memory, where its strides say. Those of a wrapper,
/// fake, sparse or zero tensor are not, nor those of one whose storage was freed.
bool has_plain_memory(nb::handle tensor);

/// Views a tensor and keeps its storage alive. Returns nothing if the library cannot read it as is.
std::optional<Imported> import_torch_tensor(nb::handle tensor);

/// Makes a quicker view, which is valid only while the tensor lives. Like PyTorch's own operators,
/// it trusts that a storage which has memory has enough.
std::optional<Tensor> borrow_torch_tensor(nb::handle object);

/// Views a tensor that PyTorch has just allocated with this shape and these strides.
Tensor new_torch_memory(nb::handle tensor, const Dims& shape, const Dims& strides);

/// Whether autograd holds a derivative of its values, which a write would make wrong.
bool has_derivative(nb::handle tensor);

/// Tells autograd of a write, so that it refuses a backward pass that needs the old values.
void note_write(nb::handle tensor);

}  // namespace tilefold::python
