// Tests that generated code keeps the calling convention. Every kernel has the same frame, so the
// tests use one that takes all the registers and several pages of the stack.
#if defined(__GNUC__) && !defined(__APPLE__)
#include <gtest/gtest.h>

#include <numeric>

#include "base/code_memory.hpp"
#include "jit/arm/assemble.hpp"
#include "jit/builder.hpp"
#include "jit/x86/assemble.hpp"
#include "tests/support/backends.hpp"

// Calls entry(argument), and gives 0 if the registers that must be preserved came back unchanged.
extern "C" uint64_t tilefold_changed_registers(void* argument, const void* entry);
#if defined(__aarch64__)
asm(R"(
  .text
tilefold_changed_registers:
  .irp r, x18, x19, x20, x21, x22, x23, x24, x25, x26, x27, x28, x29, x30, d8, d9, d10, d11, d12, d13, d14, d15
    str \r, [sp, #-16]!
  .endr
  mov x2, sp
  str x2, [sp, #-16]!
  .irp n, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29
    mov x\n, #1000 + \n
  .endr
  .irp n, 8, 9, 10, 11, 12, 13, 14, 15
    mov x2, #1000 + \n
    fmov d\n, x2
  .endr
  blr x1
  ldr x0, [sp], #16
  sub x0, sp, x0
  .irp n, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29
    sub x2, x\n, #1000 + \n
    orr x0, x0, x2
  .endr
  .irp n, 8, 9, 10, 11, 12, 13, 14, 15
    fmov x2, d\n
    sub x2, x2, #1000 + \n
    orr x0, x0, x2
  .endr
  .irp r, d15, d14, d13, d12, d11, d10, d9, d8, x30, x29, x28, x27, x26, x25, x24, x23, x22, x21, x20, x19, x18
    ldr \r, [sp], #16
  .endr
  ret
)");
#elif defined(_WIN32)
asm(R"(
  .text
tilefold_changed_registers:
  .irp r, rbx, rbp, rsi, rdi, r12, r13, r14, r15
    push %\r
    mov $1000, %\r
  .endr
  sub $264, %rsp
  mov %rsp, 32(%rsp)
  .irp n, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movups %xmm\n, 16 * \n(%rsp)
    pcmpeqd %xmm\n, %xmm\n
  .endr
  call *%rdx
  mov 32(%rsp), %rax
  sub %rsp, %rax
  .irp n, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    pmovmskb %xmm\n, %ecx
    xor $0xffff, %ecx
    or %rcx, %rax
    movups 16 * \n(%rsp), %xmm\n
  .endr
  add $264, %rsp
  .irp r, r15, r14, r13, r12, rdi, rsi, rbp, rbx
    xor $1000, %\r
    or %\r, %rax
    pop %\r
  .endr
  ret
)");
#else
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
#endif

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
    std::vector<Vec> vectors(GetParam().registers + GetParam().reserved_registers);
    for (Vec& vector : vectors) vector = k.variable(0.F);
    for (const Vec vector : vectors) k.accumulate(vector, vector, vector);
    for (int64_t i = 1; i < 20; ++i)
      k.prefetch_l1(Builder::field(i << 20));  // Arm's far addresses.
#if defined(__aarch64__)
    const Assembly assembly = arm::encode(arm::translate(k.finish(), GetParam()));
#else
    const Assembly assembly = x86::assemble(k.finish(), GetParam());
#endif
    const CodeMemory code(assembly.bytes);

    std::array<int64_t, kLive + 1> stored{};
    EXPECT_EQ(tilefold_changed_registers(stored.data(), code.start() + assembly.entry), 0U);
    for (int64_t i = 0; i < kLive; ++i) EXPECT_EQ(stored[i], i);
    EXPECT_EQ(stored[kLive] % kLineBytes, 0);
  }
}

#if defined(__x86_64__)
// A CPU that tracks indirect branches lets them land only on this instruction.
TEST_P(CallingConvention, StartsWithEndbr64) {
  Builder k(GetParam());
  k.store(Builder::field(0), k.constant(3.F));  // Constants come before the entry.
  const Assembly assembly = x86::assemble(k.finish(), GetParam());
  const auto entry = assembly.bytes.begin() + static_cast<ptrdiff_t>(assembly.entry);
  EXPECT_EQ(std::vector(entry, entry + 4), (std::vector<uint8_t>{0xf3, 0x0f, 0x1e, 0xfa}));
}
#endif

ON_NATIVE_BACKENDS(CallingConvention);

}  // namespace
}  // namespace tilefold::impl::jit
#endif
