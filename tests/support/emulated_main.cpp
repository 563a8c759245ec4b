// Runs the tests of some back ends alone, in a program that an emulator can start.
//
// usage: tilefold_emulated_tests [GOOGLETEST_FLAG...] EFFORT ISA...
#include <gtest/gtest.h>

#include <iostream>

#include "base/cpu.hpp"
#include "tests/support/property.hpp"

int main(int argc, char** argv) {
  using namespace tilefold::impl;
  testing::InitGoogleTest(&argc, argv);
  if (argc < 3) return 2;
  test_effort() = std::stod(argv[1]);
  // A death test's process comes with a filter, and must not have asked for AMX yet.
  if (testing::GTEST_FLAG(filter) != "*") return RUN_ALL_TESTS();
  testing::GTEST_FLAG(filter).clear();
  for (int i = 2; i < argc; ++i) {
    if (!can_run(parse_isa(argv[i]))) {
      std::cerr << "these tests need " << argv[i] << ", which this CPU lacks\n";
      return 1;
    }
    testing::GTEST_FLAG(filter) += std::string("*/") + argv[i] + ":";
  }
  // Bochs differs from real CPUs on this test's terms near the least normal float. It runs natively
  // with the unit tests.
  testing::GTEST_FLAG(filter) += "-LrnPasses.TakeBasesOfAnySizeAndSign/*";
  // These sweeps have a fixed size, and would take most of a short run.
  if (test_effort() < 0.05) {
    testing::GTEST_FLAG(filter) +=
        ":Large*:LrnPasses.AgreeAtEveryShortWindow/*:LrnPasses.FindRegisters*:Operations.Jumps*";
  }
  const int status = RUN_ALL_TESTS();
  const testing::UnitTest& tests = *testing::UnitTest::GetInstance();
  if (tests.test_to_run_count() > 0 && tests.skipped_test_count() == 0) return status;
  std::cerr << "no test ran, or one was skipped\n";
  return 1;
}
