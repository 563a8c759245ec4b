// The NEON back ends. Unlike x86, they have no operands in memory and only short offsets. So they
// keep constants and far addresses in registers that the kernel leaves free, until the next label.
#pragma once

#include <functional>
#include <vector>

#include "jit/arm/assemble.hpp"
#include "jit/registers.hpp"

namespace tilefold::impl::jit::arm {

class Emitter {
 public:
  Emitter(const Program& program, const Target& target, bool jumps_far);

  Listing emit();

 private:
  // The allocator has x0 to x14. x18 belongs to the system.
  static constexpr uint32_t kIntegers = 0x7fff;
  static constexpr int kScratch = 16;
  static constexpr int kLargeNumber = 17;
  static constexpr int kConstants = kLinkRegister;
  static constexpr std::array kAnchors{15, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28};
  static constexpr int kVectors = 32;
  static constexpr int64_t kVectorBytes = sizeof(Constant);

  struct Place {
    int base = -1;
    int64_t offset = 0;
  };

  // What a free vector register still holds.
  struct Leftover {
    enum class Kind { nothing, constant, copy, dealt_halves };
    Kind kind = Kind::nothing;
    int64_t id = 0;  // The index of the constant, or the number of the value.

    bool operator==(const Leftover&) const = default;
  };

  struct Bracket {
    int64_t branch;  // The line that jumps to the next label.
    int64_t start;
  };

  // emitter.cpp
  void put(const Form& form, int d = 0, int n = 0, int m = 0, int64_t immediate = 0, int a = 0);
  int64_t here() const { return std::ssize(lines_); }
  void add_frame();
  bool emit_integer();
  bool emit_control();
  void emit_index(std::optional<int> base, int index);
  void land(int64_t branch);
  void label();
  int integer(int source) const { return registers_.of(now_->sources[source].id); }
  int integer_result(std::initializer_list<Source> reusable = {});
  void set(int to, int64_t value);
  void add_offset(int to, int from, int64_t offset);

  // operands.cpp
  int result(std::initializer_list<Source> reusable = {});
  int temporary();
  int vector(int index);
  int in_register(const Source& source);
  void move(int to, const Source& from);
  Constant constant_of(const Source& source) const;
  int64_t intern(const Constant& constant);
  void load_constant(int to, const Constant& constant);
  int constant(const Constant& constant);
  int splat(uint32_t bits) { return constant({bits, bits, bits, bits}); }
  int reused(Leftover wanted, const std::function<void(int)>& make);
  void forget_value(int value);

  // vectors.cpp
  void emit_vector();
  void emit_unary(const Form& form);
  void emit_binary(const Form& form);
  void emit_extreme();
  void emit_select();
  void emit_root_estimate();
  void emit_raise();
  void emit_raise_tagged();
  void emit_add_if_same();
  void emit_shuffle();
  void emit_permute();
  void emit_non_finite();
  void emit_mark_lanes();

  // memory.cpp
  Place reach(int64_t offset, const std::function<bool(int64_t)>& fits);
  int address_in_register(int64_t offset);
  void transfer(const Transfer& transfer, int data, int64_t offset);
  bool joins_last_line(const Form& form, int data, Place place);
  void transfer_bytes(bool loads, int data, int64_t count);
  void emit_load();
  void emit_store();
  int rounded_to_bf16(int value);
  int rounded_to_integers(int value);

  // products.cpp
  void emit_product();
  void emit_lane_product(int sum, int factor, int lane, const Source& other);
  void emit_pair_product(int sum, int a, int b);

  const Program& program_;
  Target target_;
  bool jumps_far_;
  Registers registers_;
  const Instruction* now_ = nullptr;

  std::vector<Line> lines_;
  std::vector<Constant> constants_;
  std::vector<Bracket> brackets_;
  int64_t last_label_ = 0;

  // Anchor i holds this base plus this offset.
  std::array<Place, kAnchors.size()> anchors_{};
  size_t anchors_since_label_ = 0;
  size_t anchors_used_ = 0;

  std::array<Leftover, kVectors> leftovers_{};  // By the allocator's index.
  std::array<int64_t, kVectors> last_reused_{};
  uint32_t vectors_used_ = 0;
};

}  // namespace tilefold::impl::jit::arm
