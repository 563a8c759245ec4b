// Runs a test suite once for each back end. One that this CPU lacks is reported as skipped.
#pragma once

#include <gtest/gtest.h>

#include <ostream>
#include <vector>

#include "base/architecture.hpp"
#include "base/cpu.hpp"
#include "tests/support/property.hpp"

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

inline const Target kNeon = Target::native(Isa::neon);
inline const Target kNeonDot = Target::native(Isa::neon_dot);
inline const Target kNeonI8mm = Target::native(Isa::neon_i8mm);
inline const Target kNeonBf16 = Target::native(Isa::neon_bf16);

#if defined(TILEFOLD_ARM)
constexpr bool kIsArm = true;
#else
constexpr bool kIsArm = false;
#endif

// The back end that every CPU of this architecture should have, or else the interpreter.
inline Target plainest_target() {
  const Target target = kIsArm ? kNeon : kAvx2;
  return can_run(target.isa) ? target : target.interpreted();
}

// Keeps those for which this build can generate code.
inline std::vector<Target> generable(std::vector<Target> targets) {
  std::erase_if(targets, [](const Target& target) { return kIsArm && !is_neon(target.isa); });
  return targets;
}

inline Target draw_generable(const std::vector<Target>& targets) {
  const std::vector<Target> choices = generable(targets);
  return choices[draw(0, std::ssize(choices) - 1)];
}

// Leaves the other architecture's back ends out. Only x86 runs the interpreter's tests, since Arm
// is mostly emulated.
inline std::vector<Target> of_this_architecture(std::vector<Target> targets) {
  std::erase_if(targets, [](const Target& target) { return is_neon(target.isa) != kIsArm; });
  return targets;
}

#define ON_BACKENDS(Suite, ...)                                                             \
  GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Suite);                                     \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(of_this_architecture({__VA_ARGS__})), \
                           testing::PrintToStringParamName())

// For f32, in which the extensions change nothing.
#define ON_NATIVE_BACKENDS(Suite) ON_BACKENDS(Suite, kAvx2, kAvx512, kNeon)
#define ON_ALL_BACKENDS(Suite)                                                               \
  ON_BACKENDS(Suite, kAvx2.interpreted(), kAvx512.interpreted(), kNeon.interpreted(), kAvx2, \
              kAvx512, kNeon)

// For an operation that stores bf16, but does not multiply it.
#define ON_ALL_STORING_BACKENDS(Suite)                                                       \
  ON_BACKENDS(Suite, kAvx2.interpreted(), kAvx512.interpreted(), kNeon.interpreted(), kAvx2, \
              kAvx512, kAvx512Bf16, kNeon, kNeonBf16)

// For the other types. The interpreter shows the extensions' kernels to ASan, on any CPU.
#define ON_NATIVE_TYPED_BACKENDS(Suite)                                                          \
  ON_BACKENDS(Suite, kAvx2, kAvx2Vnni, kAvx512, kAvx512Vnni, kAvx512Bf16, kAmx, kNeon, kNeonDot, \
              kNeonI8mm, kNeonBf16)
#define ON_ALL_TYPED_BACKENDS(Suite)                                                             \
  ON_BACKENDS(Suite, kAvx2.interpreted(), kAvx512Bf16.interpreted(), kAmx.interpreted(),         \
              kNeonDot.interpreted(), kAvx2, kAvx2Vnni, kAvx512, kAvx512Vnni, kAvx512Bf16, kAmx, \
              kNeon, kNeonDot, kNeonI8mm, kNeonBf16)

// For bf16 and f16 alone, in which the products of bytes change nothing.
#define ON_ALL_REAL_BACKENDS(Suite)                                                             \
  ON_BACKENDS(Suite, kAvx2.interpreted(), kAvx512Bf16.interpreted(), kAmx.interpreted(), kAvx2, \
              kAvx512, kAvx512Bf16, kAmx, kNeon, kNeonBf16)

}  // namespace tilefold::impl
