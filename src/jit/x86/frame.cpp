// Emits a kernel's entry and exit, by System V's calling convention or by that of Windows. The
// latter passes the argument in rcx, preserves more registers, and needs each frame described.
#include <algorithm>
#include <optional>
#include <span>

#include "base/arithmetic.hpp"
#include "jit/x86/emitter.hpp"

namespace tilefold::impl::jit::x86 {
namespace {

using Xbyak::Operand;

#if defined(_WIN32)
constexpr bool kIsWindows = true;
#else
constexpr bool kIsWindows = false;
#endif

constexpr std::array kEverSaved{Operand::RBX, Operand::R12, Operand::R13, Operand::R14,
                                Operand::R15, Operand::RSI, Operand::RDI};
constexpr std::span kSaved(kEverSaved.data(), kIsWindows ? 7 : 5);
constexpr int kPushedBytes = 8 * static_cast<int>(kSaved.size());

// The low quarters of xmm6 to xmm15 lie below those, aligned to 16 bytes.
constexpr int kFirstSavedVector = 6;
constexpr int kSavedVectors = kIsWindows ? 10 : 0;
constexpr int kFrameBytes = kPushedBytes + 8 + 16 * kSavedVectors;

enum UnwindOperation { kPush = 0, kAllocate = 1, kSetFramePointer = 3, kSaveVector = 8 };

}  // namespace

void Emitter::prologue() {
  const size_t start = getSize();
  const auto note = [&](UnwindOperation operation, int subject, std::optional<int> number = {}) {
    if (number) unwind_codes_.insert(unwind_codes_.begin(), static_cast<uint16_t>(*number));
    unwind_codes_.insert(
        unwind_codes_.begin(),
        static_cast<uint16_t>((getSize() - start) | operation << 8 | subject << 12));
  };
  endbr64();  // It is called through a pointer, and has no other indirect branch.
  push(rbp);
  note(kPush, Operand::RBP);
  if (!kIsWindows) mov(rbp, rsp);
  for (const int saved : kSaved) {
    push(Xbyak::Reg64(saved));
    note(kPush, saved);
  }
  if (kIsWindows) {
    sub(rsp, kFrameBytes - kPushedBytes);
    note(kAllocate, 0, (kFrameBytes - kPushedBytes) / 8);
    lea(rbp, ptr[rsp + kFrameBytes]);
    note(kSetFramePointer, 0);
    for (int i = 0; i < kSavedVectors; ++i) {
      vmovaps(ptr[rsp + 16 * size_t(i)], Xbyak::Xmm(kFirstSavedVector + i));
      note(kSaveVector, kFirstSavedVector + i, i);
    }
    mov(rdi, rcx);
  }
  // The stack grows a page at a time, so that it meets its guard page. On Windows, that is how more
  // of it is committed.
  for (int64_t left = program_.local_bytes; left > 0; left -= kPageBytes) {
    if (kIsWindows) mov(ptr[rsp - kLineBytes], rax);  // Aligning may take the step past a page.
    sub(rsp, static_cast<uint32_t>(std::min(left, kPageBytes)));
    and_(rsp, static_cast<uint32_t>(-kLineBytes));
    mov(ptr[rsp], rax);
  }
  if (avx512_) reserve_masks();
}

// Windows knows an exit by this order of instructions.
void Emitter::epilogue() {
  vzeroupper();
  for (int i = 0; i < kSavedVectors; ++i) {
    vmovaps(Xbyak::Xmm(kFirstSavedVector + i), ptr[rbp - (kFrameBytes - 16 * size_t(i))]);
  }
  if (kIsWindows || program_.local_bytes > 0) lea(rsp, ptr[rbp - kPushedBytes]);
  for (size_t i = kSaved.size(); i-- > 0;) pop(Xbyak::Reg64(kSaved[i]));
  pop(rbp);
  ret();
}

// Writes an UNWIND_INFO, and the RUNTIME_FUNCTION that refers to it.
void Emitter::describe_frame(size_t entry, size_t end) {
  if (!kIsWindows) return;
  constexpr int kVersion = 1;
  while (getSize() % 4 != 0) db(0);
  const size_t description = getSize();
  db(kVersion);
  db(unwind_codes_.front() & 0xff);  // The length of the prologue.
  db(static_cast<int>(unwind_codes_.size()));
  db(Operand::RBP | kFrameBytes / 16 << 4);
  for (const uint16_t code : unwind_codes_) dw(code);
  while (getSize() % 4 != 0) db(0);
  for (const size_t offset : {entry, end, description}) dd(static_cast<uint32_t>(offset));
}

}  // namespace tilefold::impl::jit::x86
