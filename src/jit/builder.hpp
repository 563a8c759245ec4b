// The kernel language. A kernel is a C++ function that calls a Builder; the calls are recorded, and
// a back end turns them into code one for one. There is no optimiser, and nothing is ever spilled:
// a kernel that needs more room than the registers offer says so, with `local`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "base/cpu.hpp"
#include "jit/program.hpp"

namespace tilefold::impl::jit {

class Builder;

// A 64-bit integer or pointer in the kernel that is being recorded.
struct Int {
  int id = kNoValue;
};

struct Address {
  Int base;
  int64_t offset = 0;  // The offset is in bytes.
};

inline Address operator+(Int base, int64_t bytes) { return {base, bytes}; }
inline Address operator+(Address address, int64_t bytes) {
  return {address.base, address.offset + bytes};
}

// A vector of 32-bit lanes in that kernel. It may be a register, a constant or memory.
struct Vec {
  Builder* builder = nullptr;
  Source source;
  Address address{};  // Where the source is, if it is in memory.

  // Gives one lane of a register in every lane, on a target that multiplies lanes.
  Vec lane(int index) const { return {builder, {source.kind, source.id, index}}; }
};

// A vector, or a number to be put in every lane.
class VecOrFloat {
 public:
  VecOrFloat(Vec vec) : vec_(vec) {}
  VecOrFloat(float number) : number_(number) {}

  Builder* builder() const { return vec_.builder; }
  Vec in(Builder& builder) const;

 private:
  Vec vec_;
  float number_ = 0;
};

class Builder {
 public:
  using Body = std::function<void()>;

  explicit Builder(const Target& target) : target_(target) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  const Target& target() const { return target_; }
  int lanes() const { return target_.lanes; }
  int64_t vector_bytes() const { return int64_t{4} * target_.lanes; }
  // The relative error of rsqrt_estimate is under 2 to the minus this.
  int estimate_bits() const { return target_.estimate_bits; }
  Program finish() { return std::move(program_); }

  // A kernel takes a pointer to a struct of 64-bit fields.
  static Address field(size_t offset) { return {{Program::kArguments}, int64_t(offset)}; }
  Int argument(size_t offset) { return load_int(field(offset)); }

  Int integer(int64_t value);
  Int pointer(Address address);
  Int scaled(Int value, int64_t factor);
  Int indexed(Int base, Int index, int64_t bytes);  // Gives base + index * bytes.
  Int load_int(Address address);
  void store_int(Address address, Int value);
  void advance(Int variable, int64_t amount);
  void advance(Int variable, Int amount);
  // Gives uninitialised memory on a cache line, which lives until the kernel returns.
  Int local(int64_t bytes);
  Address reserve_local(int64_t bytes);  // Likewise, but it takes no register.
  Int non_finite(Vec value);
  // Sets a bit of `mask` for each lane that is not equal to 0, from `first_bit` on.
  void mark_lanes(Int mask, Vec value, int64_t first_bit);

  // A value made inside a body must not be used after it.
  void repeat(int64_t count, const Body& body);
  void repeat(Int count, const Body& body);  // It uses up `count`, which may be 0.
  // Repeats `body` with the place of each bit that is set, from the lowest. It uses up `mask`.
  void for_each_bit(Int mask, const std::function<void(Int)>& body);
  // Calls `body` for each vector of `count` values, with the number of lanes that it fills.
  void for_each_vector(int64_t count, const std::function<void(int)>& body);
  // Either body may be empty.
  void if_zero(Int value, const Body& then, const Body& otherwise = {});
  void if_negative(Int value, const Body& then, const Body& otherwise = {});
  // Records body(0) to body(count - 1) an instruction of each in turn, so that the CPU overlaps
  // their chains of latencies. They must not depend on each other, loop or branch.
  void interleave(int count, const std::function<void(int)>& body);

  // Constants take no register until `variable` gives them one.
  Vec constant(float value);
  Vec constant_bits(uint32_t bits);
  Vec constant_lanes(const Lanes& lanes) { return {this, {Source::Kind::constant, intern(lanes)}}; }
  Vec variable(VecOrFloat initial);
  void assign(Vec variable, VecOrFloat value);
  // Assigns a value that is not used again. One that was just computed needs no copy.
  void move_into(Vec variable, Vec value);

  // These load and store, and touch no byte past its first `count` elements. The first two convert
  // to and from f32; the others extend or cut the elements' bits.
  Vec load(Address address, int count, Type type = Type::f32);
  void store(Address address, Vec value, int count, Type type = Type::f32);
  Vec load_bits(Address address, int count, Type type);
  void store_bits(Address address, Vec value, int count, Type type);
  Vec load(Address address) { return load(address, lanes()); }
  void store(Address address, Vec value) { store(address, value, lanes()); }
  // Loads a vector, but a whole one is read only by the arithmetic that takes it, which saves an
  // instruction and a register. An operation may have one such source.
  Vec operand(Address address, int count);
  Vec broadcast(Address address, Type type = Type::f32);
  // As `operand`, for one float in every lane.
  Vec broadcast_operand(Address address) { return {this, {Source::Kind::broadcast}, address}; }
  void prefetch_l1(Address address);
  void prefetch_l2(Address address);

  // sum += a * b, in place. a may be a `lane`, and b an `operand`.
  void accumulate(Vec sum, Vec a, Vec b, Product product = Product::f32);

  // These work in place too. `type` is f32, s32, s8 or u8.
  void raise(Vec highest, Vec value, Type type);
  void raise_tagged(Vec highest, Vec value, Vec tag_of_highest, Vec tag);
  void add_if_same(Vec sum, Vec a, Vec b, Vec term);  // `sum` must not be -0.

  // These need a target that has matrices. A kernel's matrices all have one shape.
  void set_matrix_shape(MatrixShape shape) { program_.matrix_shape = shape; }
  void configure_matrices() { record({Op::matrix_configure}); }
  void release_matrices() { record({Op::matrix_release}); }
  void zero_matrix(int matrix);
  void load_matrix(int matrix, Address address, int64_t row_bytes, bool keep_in_l1 = true);
  void store_matrix(Address address, int64_t row_bytes, int matrix);
  void accumulate_matrix(int sums, int inputs, int weights, Product product);

  // Lane i of the result is lane pattern[i] of a followed by b.
  Vec shuffle(Vec a, Vec b, const Lanes& pattern);

  // Shuffles one vector, by a pattern that can stay in a register for many uses.
  Vec permute(Vec pattern, Vec a) { return compute(Op::permute, {pattern, a}); }

  Vec compute(Op op, std::initializer_list<VecOrFloat> sources, int64_t immediate = 0);

 private:
  void branch(Op test, Int value, const Body& then, const Body& otherwise);
  int fresh() { return program_.values++; }
  int intern(const Lanes& lanes);
  int record(const Instruction& instruction);
  Vec vec(int id) { return {this, {Source::Kind::value, id}}; }

  Target target_;
  Program program_;
};

// In each of these, one source at least is a vector. Op gives their meanings.
Vec operator+(VecOrFloat a, VecOrFloat b);
Vec operator-(VecOrFloat a, VecOrFloat b);
Vec operator*(VecOrFloat a, VecOrFloat b);
Vec operator/(VecOrFloat a, VecOrFloat b);
Vec min(VecOrFloat a, VecOrFloat b);
Vec max(VecOrFloat a, VecOrFloat b);
Vec sqrt(Vec a);
Vec rsqrt_estimate(Vec a);
Vec fma(VecOrFloat a, VecOrFloat b, VecOrFloat c);
Vec fnma(VecOrFloat a, VecOrFloat b, VecOrFloat c);
Vec select_less(VecOrFloat a, VecOrFloat b, VecOrFloat then, VecOrFloat otherwise);
Vec select_equal(VecOrFloat a, VecOrFloat b, VecOrFloat then, VecOrFloat otherwise);
Vec bit_and(Vec a, uint32_t bits);
Vec bit_or(Vec a, uint32_t bits);
Vec bit_xor(Vec a, Vec b);
Vec bit_add(Vec a, uint32_t bits);
Vec bit_or(Vec a, Vec b);
Vec bit_add(Vec a, Vec b);
Vec bit_sub(Vec a, Vec b);
Vec bit_mul(Vec a, uint32_t bits);
Vec keep_lanes(Vec a, int count);  // Clears the lanes from `count` on.
Vec to_float(Vec a);
Vec shift_left(Vec a, int bits);
Vec shift_signed(Vec a, int bits);
Vec shift_right(Vec a, int bits);

}  // namespace tilefold::impl::jit
