// Finds the memory of any array that DLPack or the buffer protocol can describe.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <array>
#include <optional>

#include "tilefold/tilefold.hpp"

namespace tilefold::python {

namespace nb = nanobind;

struct NamedType {
  Type type;
  const char* name;  // In NumPy and in PyTorch.
};

inline constexpr std::array<NamedType, 6> kTypes{{{Type::f32, "float32"},
                                                  {Type::bf16, "bfloat16"},
                                                  {Type::f16, "float16"},
                                                  {Type::s8, "int8"},
                                                  {Type::u8, "uint8"},
                                                  {Type::s32, "int32"}}};

struct Imported {
  nb::ndarray<nb::ro> array;  // Keeps the memory alive.
  std::optional<Type> type;   // Empty if the library lacks that type.
};

/// Views an array's memory. It never converts, since a hidden copy would cost more than many a
/// convolution, and lose precision. It returns nothing if the memory does not hold the values, as
/// in a masked array, or if it is to be `writable` and the array would export only a copy.
std::optional<Imported> import_array(nb::handle object, bool writable);

/// Whether it is a NumPy array whose mask hides at least one element.
bool has_masked_elements(nb::handle object);

nb::dlpack::dtype to_dlpack(Type type);

}  // namespace tilefold::python
