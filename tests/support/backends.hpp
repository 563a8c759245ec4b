// Runs a test suite once for each back end. One that this CPU lacks is reported as skipped.
#pragma once

#include <gtest/gtest.h>

#include <ostream>

#include "base/cpu.hpp"

namespace tilefold::impl {

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks for this name.
inline void PrintTo(const Target& target, std::ostream* out) {
  *out << isa_name(target.isa);
  if (target.isa == Isa::interpreter) *out << target.lanes;
}

class BackendTest : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override {
    if (!can_run(GetParam().isa)) GTEST_SKIP() << "this CPU lacks " << isa_name(GetParam().isa);
  }
  static bool is_native() { return GetParam().isa != Isa::interpreter; }
};

inline const Target kAvx2 = Target::native(Isa::avx2);
inline const Target kAvx512 = Target::native(Isa::avx512);

#define ON_NATIVE_BACKENDS(Suite)                                    \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(kAvx2, kAvx512), \
                           testing::PrintToStringParamName())

#define ON_ALL_BACKENDS(Suite)                                                              \
  INSTANTIATE_TEST_SUITE_P(                                                                 \
      , Suite, testing::Values(kAvx2.interpreted(), kAvx512.interpreted(), kAvx2, kAvx512), \
      testing::PrintToStringParamName())

}  // namespace tilefold::impl
