// These functions convert the C ABI's structs to the library's own types. They refuse whatever a
// struct can get wrong by itself. The operation checks how the arguments fit together.
#pragma once

#include <vector>

#include "base/error.hpp"
#include "ops/core/call.hpp"
#include "ops/core/post_op_chain.hpp"
#include "tilefold/tilefold.h"

namespace tilefold::impl::api {

// Whether a tensor's values will be read or written, so that it must have memory.
enum class Data { needed, unused };

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) refuse(name, " is NULL, but it is required");
  return *pointer;
}

// Gives the struct, or refuses it if its `size` field is not this library's. Each struct has one
// version so far. When one grows, this is where shorter versions must get their defaults, and
// arrays of post-ops and operands must then be stepped through by the size of their first element.
template <class Struct>
const Struct& sized(const Struct* pointer, const char* name) {
  const Struct& value = required(pointer, name);
  if (value.size != sizeof(Struct)) {
    refuse(name, " has size ", value.size, ", but this version of the library knows only size ",
           sizeof(Struct), ": start from the struct's init function");
  }
  return value;
}

bool to_flag(int64_t flag, const char* name);
Type to_type(int32_t type, const char* name);
Pass to_pass(int32_t pass);
Shape to_shape(int32_t rank, const int64_t* extents, const char* name);
Tensor to_tensor(const tilefold_tensor* pointer, const char* name, Data data);
std::optional<Tensor> to_optional_tensor(const tilefold_tensor* pointer, const char* name,
                                         Data data);
std::vector<PostOpSetting> to_post_ops(const tilefold_post_op* post_ops, size_t count);

// Gives the defaults for NULL.
tilefold_call call_or_default(const tilefold_call* pointer);

Resources to_resources(const tilefold_call& call);
Quantizations to_quantizations(const tilefold_call& call, Data data);

}  // namespace tilefold::impl::api
