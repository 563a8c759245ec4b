// The AVX2 and AVX-512 back ends. They differ only in partial vectors, selection and shuffles.
#pragma once

#include <xbyak/xbyak.h>

#include <deque>
#include <span>
#include <vector>

#include "base/cpu.hpp"
#include "jit/program.hpp"
#include "jit/registers.hpp"

namespace tilefold::impl::jit::x86 {

// Encodes into a plain buffer: Xbyak's own is writable and executable at once.
class Emitter : private Xbyak::CodeGenerator {
 public:
  Emitter(const Program& program, const Target& target, std::span<uint8_t> buffer);

  // Returns the offset of the entry point.
  size_t emit();
  using CodeGenerator::getSize;

 private:
  using Vector = Xbyak::Ymm;  // Holds a Zmm too.

  // emitter.cpp
  void prologue();
  void epilogue();
  bool emit_integer();
  bool emit_control();
  Xbyak::Reg64 integer(int source) const;
  Xbyak::Reg64 integer_temporary(int64_t value);
  Xbyak::RegExp location();

  // vectors.cpp
  void emit_vector();
  void emit_binary();
  void emit_fma();
  void emit_select();
  void emit_shuffle();
  void emit_non_finite();
  void emit_load();
  void emit_store();
  void load_quad(const Xbyak::Xmm& quad, const Xbyak::RegExp& from, int64_t count);
  void store_quad(const Xbyak::RegExp& to, const Xbyak::Xmm& quad, int64_t count);
  void reserve_masks();
  void set_mask(const Xbyak::Opmask& mask, int64_t count, const Xbyak::Reg32& through);
  Xbyak::Opmask mask_of_first(int64_t count);
  void move(const Vector& to, const Source& from);
  Vector vector(int index) const;
  Vector result(std::initializer_list<Source> reusable = {});
  Vector temporary();
  Vector in_register(const Source& source);
  const Xbyak::Operand& operand(const Source& source);
  Xbyak::Address constant(int64_t index);

  struct Bracket {
    Xbyak::Label middle;
    Xbyak::Label end;
  };

  const Program& program_;
  int lanes_;
  bool avx512_;
  Registers registers_;
  const Instruction* now_ = nullptr;
  std::deque<Bracket> brackets_;
  std::vector<int64_t> mask_counts_;  // Of k1, k2 and so on.
  Vector register_operand_;
  Xbyak::Address memory_operand_ = ptr[rax];
};

}  // namespace tilefold::impl::jit::x86
