// Runs a test suite once for each back end. One that this CPU lacks is reported as skipped.
#pragma once

#include <gtest/gtest.h>

#include <ostream>

#include "base/cpu.hpp"

namespace tilefold::impl {

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks for this name.
inline void PrintTo(const Target& target, std::ostream* out) {
  *out << isa_name(target.isa);
  if (target.isa != Isa::interpreter) return;
  *out << target.lanes << (target.has_matrices ? "_amx" : target.has_bf16 ? "_bf16" : "");
}

class BackendTest : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override {
    if (!can_run(GetParam().isa)) GTEST_SKIP() << "this CPU lacks " << isa_name(GetParam().isa);
  }
  static bool is_native() { return GetParam().isa != Isa::interpreter; }
};

inline const Target kAvx2 = Target::native(Isa::avx2);
inline const Target kAvx2Vnni = Target::native(Isa::avx2_vnni);
inline const Target kAvx512 = Target::native(Isa::avx512);
inline const Target kAvx512Vnni = Target::native(Isa::avx512_vnni);
inline const Target kAvx512Bf16 = Target::native(Isa::avx512_bf16);
inline const Target kAmx = Target::native(Isa::amx);

#define ON_BACKENDS(Suite, ...) \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(__VA_ARGS__), testing::PrintToStringParamName())

// For f32, in which the extensions of AVX2 and AVX-512 change nothing.
#define ON_NATIVE_BACKENDS(Suite) ON_BACKENDS(Suite, kAvx2, kAvx512)
#define ON_ALL_BACKENDS(Suite) \
  ON_BACKENDS(Suite, kAvx2.interpreted(), kAvx512.interpreted(), kAvx2, kAvx512)

// For the other types. The interpreter shows the extensions' kernels to ASan, on any CPU.
#define ON_NATIVE_TYPED_BACKENDS(Suite) \
  ON_BACKENDS(Suite, kAvx2, kAvx2Vnni, kAvx512, kAvx512Vnni, kAvx512Bf16, kAmx)
#define ON_ALL_TYPED_BACKENDS(Suite)                                                            \
  ON_BACKENDS(Suite, kAvx2.interpreted(), kAvx512Bf16.interpreted(), kAmx.interpreted(), kAvx2, \
              kAvx2Vnni, kAvx512, kAvx512Vnni, kAvx512Bf16, kAmx)

// For bf16 and f16 alone, in which VNNI changes nothing.
#define ON_ALL_REAL_BACKENDS(Suite)                                                             \
  ON_BACKENDS(Suite, kAvx2.interpreted(), kAvx512Bf16.interpreted(), kAmx.interpreted(), kAvx2, \
              kAvx512, kAvx512Bf16, kAmx)

}  // namespace tilefold::impl
