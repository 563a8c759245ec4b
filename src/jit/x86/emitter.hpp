// The x86 back ends. AVX2 and AVX-512 differ in partial vectors, selection and shuffles, and each
// extension adds a few operations.
#pragma once

#include <xbyak/xbyak.h>

#include <deque>
#include <map>
#include <span>
#include <vector>

#include "base/cpu.hpp"
#include "jit/program.hpp"
#include "jit/registers.hpp"

namespace tilefold::impl::jit::x86 {

constexpr int64_t kPageBytes = 4096;

// It encodes into a plain buffer, because Xbyak's own is writable and executable at once.
class Emitter : private Xbyak::CodeGenerator {
 public:
  Emitter(const Program& program, const Target& target, std::span<uint8_t> buffer);

  // Returns the offset of the entry point.
  size_t emit();
  using CodeGenerator::getSize;

 private:
  using Vector = Xbyak::Ymm;  // Holds a Zmm too.
  using Type = impl::Type;    // It hides the base class's Type.

  // frame.cpp
  void prologue();
  void epilogue();
  void describe_frame(size_t entry, size_t end);

  // emitter.cpp
  bool emit_integer();
  bool emit_control();
  void emit_index();
  void emit_loop_end();
  void emit_branch();
  Xbyak::Reg64 integer(int source) const;
  Xbyak::Reg64 integer_temporary(int64_t value);
  Xbyak::Reg64 address_base() const;
  Xbyak::RegExp location();

  // vectors.cpp
  void emit_vector();
  void emit_binary();
  void emit_fma();
  void emit_select();
  void emit_raise();
  void emit_raise_tagged();
  void emit_add_if_same();
  void emit_shuffle();
  void emit_non_finite();
  void emit_mark_lanes();
  void move(const Vector& to, const Source& from);
  Vector vector(int index) const;
  Vector result(std::initializer_list<Source> reusable = {});
  Vector temporary();
  Vector in_register(const Source& source);
  const Xbyak::Operand& operand(const Source& source);
  Xbyak::Address constant(int64_t index);
  Xbyak::Address own_constant(const Lanes& lanes);
  Xbyak::Address splat(uint32_t bits);

  // memory.cpp
  void emit_load();
  void emit_store();
  void load_words(const Vector& to);
  void store_words(const Vector& from);
  void store_narrow(const Vector& from, int first_byte);
  void store_packed(const Xbyak::Xmm& elements);
  void store_bf16(const Vector& value);
  void store_integers(const Vector& value);
  void load_bytes(const Xbyak::Xmm& to, const Xbyak::RegExp& from, int64_t count);
  void store_bytes(const Xbyak::RegExp& to, const Xbyak::Xmm& from, int64_t count);
  Xbyak::Address masked_location();
  void reserve_masks();
  void set_mask(const Xbyak::Opmask& mask, int64_t count, const Xbyak::Reg32& through);
  Xbyak::Opmask mask_of_first(int64_t count);

  // products.cpp
  void emit_dot();
  bool emit_matrix();

  struct Bracket {
    Xbyak::Label middle;
    Xbyak::Label end;
  };

  const Program& program_;
  Target target_;
  int lanes_;

  bool avx512_;
  Registers registers_;
  const Instruction* now_ = nullptr;
  std::vector<uint16_t> unwind_codes_;  // How to undo the prologue on Windows, from its end.
  std::deque<Bracket> brackets_;
  std::vector<int64_t> mask_counts_;             // The lanes that k1, k2 and so on select.
  std::map<Lanes, Xbyak::Label> own_constants_;  // They follow the code.
  Vector register_operand_;
  Xbyak::Address memory_operand_ = ptr[rax];
};

}  // namespace tilefold::impl::jit::x86
