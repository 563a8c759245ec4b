// Names the architecture that this build is for, whatever the compiler calls it.
#pragma once

#if defined(__x86_64__) || defined(_M_X64)
#define TILEFOLD_X86
#include <xmmintrin.h>
#elif defined(__aarch64__)
#define TILEFOLD_ARM
#endif

namespace tilefold::impl {

// Tells the core that this thread is only waiting.
inline void relax() {
#if defined(TILEFOLD_X86)
  _mm_pause();
#elif defined(TILEFOLD_ARM)
  asm volatile("isb");  // `yield` takes no time on cores without hardware threads.
#endif
}

inline void prefetch([[maybe_unused]] const void* address) {
#if defined(TILEFOLD_X86)
  _mm_prefetch(static_cast<const char*>(address), _MM_HINT_T0);
#elif defined(TILEFOLD_ARM)
  __builtin_prefetch(address);
#endif
}

}  // namespace tilefold::impl
