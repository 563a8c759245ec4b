// Emits a kernel's integer operations and its control flow.
#include "jit/x86/emitter.hpp"

#include <bit>
#include <limits>

#include "base/arithmetic.hpp"
#include "base/memory.hpp"
#include "jit/x86/assemble.hpp"

namespace tilefold::impl::jit::x86 {
namespace {

using Xbyak::Operand;
using Xbyak::Reg64;

constexpr uint32_t kIntegers = 0xffffU & ~(1U << Operand::RSP) & ~(1U << Operand::RBP);

// It leaves room for the few bytes that partial loads and stores add.
bool fits_32_bits(int64_t value) {
  constexpr int64_t kLimit = std::numeric_limits<int32_t>::max() - kLineBytes;
  return -kLimit <= value && value <= kLimit;
}

// Whether this starts a branch that has nothing in it.
bool is_empty(const Instruction* start) {
  if (start->op == Op::otherwise) return start[1].op == Op::end_if;
  return (start->op == Op::if_zero || start->op == Op::if_negative) && start[1].op == Op::otherwise;
}

}  // namespace

Emitter::Emitter(const Program& program, const Target& target, std::span<uint8_t> buffer)
    : CodeGenerator(buffer.size(), buffer.data()),
      program_(program),
      target_(target),
      lanes_(target.lanes),
      avx512_(target.lanes == 16),
      registers_(program, kIntegers, avx512_ ? ~0U : 0xffffU, Operand::RDI) {}

size_t Emitter::emit() {
  for (const Lanes& lanes : program_.constants) {
    for (const uint32_t lane : lanes) dd(lane);
  }
  const size_t entry = getSize();
  prologue();
  for (const Instruction& instruction : program_.instructions) {
    now_ = &instruction;
    if (!emit_integer() && !emit_control() && !emit_matrix()) emit_vector();
    registers_.next();
  }
  epilogue();
  const size_t end = getSize();
  if (!own_constants_.empty()) nop(-getSize() % sizeof(Lanes));
  for (auto& [lanes, label] : own_constants_) {
    L(label);
    for (const uint32_t lane : lanes) dd(lane);
  }
  describe_frame(entry, end);
  return entry;
}

Reg64 Emitter::integer(int source) const { return Reg64(registers_.of(now_->sources[source].id)); }

Reg64 Emitter::integer_temporary(int64_t value) {
  const Reg64 temporary(registers_.temporary(Bank::integer));
  mov(temporary, value);
  return temporary;
}

Reg64 Emitter::address_base() const {
  return now_->base == kNoValue ? rsp : Reg64(registers_.of(now_->base));
}

Xbyak::RegExp Emitter::location() {
  const Reg64 base = address_base();
  return fits_32_bits(now_->offset) ? base + now_->offset : base + integer_temporary(now_->offset);
}

bool Emitter::emit_integer() {
  const int64_t n = now_->immediate;
  const auto target = [this] {
    return Reg64(registers_.result(Bank::integer, {now_->sources[0]}));
  };
  switch (now_->op) {
    case Op::int_set: mov(target(), n); break;
    case Op::int_offset:
      if (!fits_32_bits(n)) {
        lea(target(), ptr[integer(0) + integer_temporary(n)]);
      } else if (now_->result == now_->sources[0].id) {
        add(target(), static_cast<uint32_t>(n));  // Unlike lea, it can avoid the FMA ports.
      } else {
        lea(target(), ptr[integer(0) + n]);
      }
      break;
    case Op::int_add: add(target(), integer(1)); break;
    case Op::int_scale:
      if (fits_32_bits(n)) {
        imul(target(), integer(0), static_cast<int>(n));
      } else {
        const Reg64 product = integer_temporary(n);
        imul(product, integer(0));
        mov(target(), product);
      }
      break;
    case Op::int_index: emit_index(); break;
    case Op::lowest_bit: tzcnt(target(), integer(0)); break;  // Without BMI it runs as bsf.
    case Op::int_load: mov(target(), ptr[location()]); break;
    case Op::int_store: mov(ptr[location()], integer(0)); break;
    case Op::int_local: lea(target(), ptr[rsp + n]); break;
    default: return false;
  }
  return true;
}

// An address scales its index by up to 8, and is quicker than a multiplication even if taken twice.
void Emitter::emit_index() {
  const int64_t n = now_->immediate;
  const Reg64 base = integer(0);
  const Reg64 index = integer(1);
  const Reg64 to(registers_.result(Bank::integer));
  if (n > 64 || !std::has_single_bit(static_cast<uint64_t>(n))) {
    fits_32_bits(n) ? imul(to, index, static_cast<int>(n)) : (mov(to, n), imul(to, index));
    return add(to, base);
  }
  if (n <= 8) return lea(to, ptr[base + index * static_cast<int>(n)]);
  lea(to, ptr[index * 8]);
  lea(to, ptr[base + to * static_cast<int>(n / 8)]);
}

void Emitter::emit_loop_end() {
  const Reg64 counter = integer(0);
  const bool counts = now_->op == Op::end_loop;
  const Reg64 less = counts ? counter : Reg64(registers_.temporary(Bank::integer));
  if (!counts) lea(less, ptr[counter - 1]);
  // Skylake does not cache a jump that reaches a 32-byte boundary; this pair takes 9 bytes.
  if (getSize() % 32 + 9 >= 32) nop(32 - getSize() % 32);
  counts ? dec(counter) : and_(counter, less);
  jnz(brackets_.back().middle, T_NEAR);
}

void Emitter::emit_branch() {
  const bool on_zero = now_->op == Op::if_zero;
  const auto& [middle, end] = brackets_.emplace_back();
  test(integer(0), integer(0));
  if (is_empty(now_)) return on_zero ? jz(end, T_NEAR) : js(end, T_NEAR);
  return on_zero ? jnz(middle, T_NEAR) : jns(middle, T_NEAR);
}

bool Emitter::emit_control() {
  switch (now_->op) {
    case Op::loop:
      test(integer(0), integer(0));
      jz(brackets_.emplace_back().end, T_NEAR);
      L(brackets_.back().middle);
      break;
    case Op::end_loop:
    case Op::end_bit_loop: emit_loop_end(); [[fallthrough]];
    case Op::end_if:
      L(brackets_.back().end);
      brackets_.pop_back();
      break;
    case Op::if_zero:
    case Op::if_negative: emit_branch(); break;
    case Op::otherwise:
      if (!is_empty(now_ - 1) && !is_empty(now_)) jmp(brackets_.back().end, T_NEAR);
      L(brackets_.back().middle);
      break;
    default: return false;
  }
  return true;
}

Assembly assemble(const Program& program, const Target& target) {
  constexpr size_t kMostBytesPerInstruction = 144;
  const size_t capacity = program.constants.size() * sizeof(Lanes) +
                          program.instructions.size() * kMostBytesPerInstruction + kPageBytes;
  const Buffer buffer(static_cast<int64_t>(capacity));
  auto* start = reinterpret_cast<uint8_t*>(buffer.bytes());
  Emitter emitter(program, target, {start, capacity});
  const size_t entry = emitter.emit();
  return {{start, start + emitter.getSize()}, entry};
}

}  // namespace tilefold::impl::jit::x86
