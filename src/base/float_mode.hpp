// Sets the floating-point mode in which kernels run, whatever the caller's mode is.
#pragma once

#include <cstdint>

#include "base/architecture.hpp"

namespace tilefold::impl {

enum class Denormals { flushed, kept };

// While it lives, this thread rounds to nearest, traps nothing and by default takes denormals as 0.
// So every thread computes the same bits, and denormal weights do not cost a hundredfold.
class KernelFloatMode {
 public:
  explicit KernelFloatMode(Denormals denormals = Denormals::flushed) {
    write(denormals == Denormals::flushed ? kMode | kFlush : kMode);
  }
  ~KernelFloatMode() { write(saved_); }
  KernelFloatMode(const KernelFloatMode&) = delete;
  KernelFloatMode& operator=(const KernelFloatMode&) = delete;

 private:
#if defined(TILEFOLD_X86)
  static constexpr uint64_t kMode = 0x1f80;   // MXCSR: all exceptions are masked.
  static constexpr uint64_t kFlush = 0x8040;  // Flush to zero, and denormals are zero.
  static uint64_t read() { return _mm_getcsr(); }
  static void write(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(TILEFOLD_ARM)
  static constexpr uint64_t kMode = 0;
  static constexpr uint64_t kFlush = 1 << 24;  // FPCR: flush to zero.
  static uint64_t read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  // The barrier also makes this core see the code that another has just generated.
  static void write(uint64_t mode) { asm volatile("msr fpcr, %0\nisb" : : "r"(mode) : "memory"); }
#else
  static constexpr uint64_t kMode = 0;
  static constexpr uint64_t kFlush = 0;
  static uint64_t read() { return 0; }
  static void write(uint64_t /*mode*/) {}
#endif

  uint64_t saved_ = read();
};

}  // namespace tilefold::impl
