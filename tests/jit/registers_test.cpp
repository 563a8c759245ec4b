// Tests the register allocator.
#include "jit/registers.hpp"

#include <gtest/gtest.h>

#include "jit/builder.hpp"

namespace tilefold::impl::jit {
namespace {

// Walks a program of vector operations as a back end would.
void allocate(const Program& program, uint32_t vectors) {
  Registers registers(program, ~0U, vectors, 0);
  for (const Instruction& instruction : program.instructions) {
    if (instruction.result != kNoValue) {
      registers.result(instruction.op == Op::int_set ? Bank::integer : Bank::vector,
                       {instruction.sources[0]});
    }
    registers.next();
  }
}

TEST(Registers, AreReusedWhenAValueDies) {
  Builder k({});
  Vec value = k.variable(1.F);
  for (int i = 0; i < 100; ++i) value = value + 1.F;
  EXPECT_NO_THROW(allocate(k.finish(), 0b1));
}

TEST(Registers, RunOutRatherThanSpillOrLoseAValueThatALoopNeedsAgain) {
  Builder k({});
  const Vec outer = k.variable(1.F);
  k.repeat(2, [&] { k.store(Builder::field(0), outer + 1.F); });
  const Program program = k.finish();
  EXPECT_THROW(allocate(program, 0b1), std::logic_error);
  EXPECT_NO_THROW(allocate(program, 0b11));
}

}  // namespace
}  // namespace tilefold::impl::jit
