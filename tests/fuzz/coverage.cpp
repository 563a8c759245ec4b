// Gives libFuzzer the coverage of code that GCC compiled, whose callback it does not take itself.
#include <array>
#include <cstdint>

namespace {
[[gnu::used, gnu::section("__libfuzzer_extra_counters")]] std::array<uint8_t, 1 << 16> counters;
}  // namespace

// Each basic block calls it. The offset is the same wherever the program is loaded.
extern "C" void __wrap___sanitizer_cov_trace_pc() {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(__builtin_return_address(0)) -
                           reinterpret_cast<uintptr_t>(&counters);
  ++counters[offset / 8 % counters.size()];
}
