#include <gtest/gtest.h>

#include <iostream>

#include "base/cpu.hpp"
#include "tests/support/property.hpp"

int main(int argc, char** argv) {
  using namespace tilefold::impl;
  if (best_isa() < Isa::avx512) {
    std::cerr << "these tests need AVX-512, which this CPU lacks\n";
    return 1;
  }
  test_effort() = 0.05;  // An emulator is a thousand times slower.
  testing::GTEST_FLAG(filter) = "*/avx512";
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
