// Tests that generated code keeps the calling convention. Every kernel has the same frame, so the
// tests use one that takes all the registers and several pages of the stack.
#if defined(__x86_64__)
#include <gtest/gtest.h>

#include <numeric>

#include "base/code_memory.hpp"
#include "jit/builder.hpp"
#include "jit/x86/assemble.hpp"
#include "tests/support/backends.hpp"

// Calls entry(argument), and gives 0 if the registers that System V preserves came back unchanged.
extern "C" uint64_t tilefold_changed_registers(void* argument, const void* entry);
asm(R"(
  .pushsection .text
tilefold_changed_registers:
  .irp r, rbx, rbp, r12, r13, r14, r15
    push %\r
  .endr
  push %rsp
  .set .Lmark, 1000
  .irp r, rbx, rbp, r12, r13, r14, r15
    mov $.Lmark, %\r
    .set .Lmark, .Lmark + 1
  .endr
  call *%rsi
  pop %rax
  sub %rsp, %rax
  .set .Lmark, 1000
  .irp r, rbx, rbp, r12, r13, r14, r15
    xor $.Lmark, %\r
    or %\r, %rax
    .set .Lmark, .Lmark + 1
  .endr
  .irp r, r15, r14, r13, r12, rbp, rbx
    pop %\r
  .endr
  ret
  .popsection
)");

namespace tilefold::impl::jit {
namespace {

class CallingConvention : public BackendTest {};

TEST_P(CallingConvention, IsKept) {
  constexpr int64_t kLive = 12;  // With the argument and the local, all but rsp and rbp.
  for (const int64_t local_bytes : {0, 64, 10'000}) {
    Builder k(GetParam());
    const Int local = local_bytes > 0 ? k.local(local_bytes) : k.integer(0);
    std::vector<Int> values;
    for (int64_t i = 0; i < kLive; ++i) values.push_back(k.integer(i));
    if (local_bytes > 0) k.store_int({local, local_bytes - 8}, values[1]);
    for (int64_t i = 0; i < kLive; ++i) k.store_int(Builder::field(8 * i), values[i]);
    k.store_int(Builder::field(8 * kLive), local);
    const x86::Assembly assembly = x86::assemble(k.finish(), GetParam());
    const CodeMemory code(assembly.bytes);

    std::array<int64_t, kLive + 1> stored{};
    EXPECT_EQ(tilefold_changed_registers(stored.data(), code.start() + assembly.entry), 0U);
    for (int64_t i = 0; i < kLive; ++i) EXPECT_EQ(stored[i], i);
    EXPECT_EQ(stored[kLive] % kLineBytes, 0);
  }
}

// A CPU that tracks indirect branches lets them land only on this instruction.
TEST_P(CallingConvention, StartsWithEndbr64) {
  Builder k(GetParam());
  k.store(Builder::field(0), k.constant(3.F));  // Constants come before the entry.
  const x86::Assembly assembly = x86::assemble(k.finish(), GetParam());
  const auto entry = assembly.bytes.begin() + static_cast<ptrdiff_t>(assembly.entry);
  EXPECT_EQ(std::vector(entry, entry + 4), (std::vector<uint8_t>{0xf3, 0x0f, 0x1e, 0xfa}));
}

ON_NATIVE_BACKENDS(CallingConvention);

}  // namespace
}  // namespace tilefold::impl::jit
#endif
