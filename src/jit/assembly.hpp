// What a native back end makes of a program.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tilefold::impl::jit {

// The bytes are code and its constants. They run at any 64-byte boundary.
struct Assembly {
  std::vector<uint8_t> bytes;
  size_t entry = 0;
};

}  // namespace tilefold::impl::jit
