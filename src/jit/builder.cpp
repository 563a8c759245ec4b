#include "jit/builder.hpp"

#include <algorithm>
#include <bit>

#include "base/arithmetic.hpp"

namespace tilefold::impl::jit {
namespace {

Source source(Int value) { return {Source::Kind::value, value.id}; }

Instruction at(Address address, Instruction instruction) {
  instruction.base = address.base.id;
  instruction.offset = address.offset;
  return instruction;
}

Instruction typed(Type type, Instruction instruction) {
  instruction.type = type;
  return instruction;
}

Instruction on_matrices(Instruction instruction, int x, int y = 0, int z = 0) {
  instruction.matrices = {uint8_t(x), uint8_t(y), uint8_t(z)};
  return instruction;
}

Op op_of(Product product, const Target& target) {
  constexpr std::array kOps{Op::fma, Op::dot_bf16, Op::dot_s16, Op::dot_u8s8, Op::dot_s8s8};
  if (product == Product::bf16 && target.rounds_bf16_to_odd) return Op::dot_bf16_to_odd;
  return kOps[static_cast<size_t>(product)];
}

Vec apply(Op op, std::initializer_list<VecOrFloat> sources, int64_t immediate = 0) {
  const auto* vector = std::ranges::find_if(sources, &VecOrFloat::builder);
  return vector->builder()->compute(op, sources, immediate);
}

}  // namespace

Vec VecOrFloat::in(Builder& builder) const {
  return vec_.builder != nullptr ? vec_ : builder.constant(number_);
}

int Builder::record(const Instruction& instruction) {
  program_.instructions.push_back(instruction);
  return instruction.result;
}

int Builder::intern(const Lanes& lanes) {
  std::vector<Lanes>& constants = program_.constants;
  const auto index = std::ranges::find(constants, lanes) - constants.begin();
  if (index == std::ssize(constants)) constants.push_back(lanes);
  return static_cast<int>(index);
}

Int Builder::integer(int64_t value) { return {record({Op::int_set, fresh(), {}, value})}; }

Int Builder::pointer(Address address) {
  if (address.base.id == kNoValue) return {record({Op::int_local, fresh(), {}, address.offset})};
  return {record({Op::int_offset, fresh(), {source(address.base)}, address.offset})};
}

Int Builder::scaled(Int value, int64_t factor) {
  return {record({Op::int_scale, fresh(), {source(value)}, factor})};
}

Int Builder::indexed(Int base, Int index, int64_t bytes) {
  return {record({Op::int_index, fresh(), {source(base), source(index)}, bytes})};
}

Int Builder::load_int(Address address) { return {record(at(address, {Op::int_load, fresh()}))}; }

void Builder::store_int(Address address, Int value) {
  record(at(address, {Op::int_store, kNoValue, {source(value)}}));
}

void Builder::advance(Int variable, int64_t amount) {
  if (amount != 0) record({Op::int_offset, variable.id, {source(variable)}, amount});
}

void Builder::advance(Int variable, Int amount) {
  record({Op::int_add, variable.id, {source(variable), source(amount)}});
}

Int Builder::local(int64_t bytes) { return pointer(reserve_local(bytes)); }

Address Builder::reserve_local(int64_t bytes) {
  const int64_t offset = program_.local_bytes;
  program_.local_bytes += round_up(bytes, kLineBytes);
  return {{}, offset};
}

Int Builder::non_finite(Vec value) { return {record({Op::non_finite, fresh(), {value.source}})}; }

void Builder::mark_lanes(Int mask, Vec value, int64_t first_bit) {
  record(at(value.address, {Op::mark_lanes, mask.id, {source(mask), value.source}, first_bit}));
}

void Builder::repeat(int64_t count, const Body& body) {
  if (count == 1) body();
  if (count > 1) repeat(integer(count), body);
}

void Builder::repeat(Int count, const Body& body) {
  record({Op::loop, kNoValue, {source(count)}});
  body();
  record({Op::end_loop, kNoValue, {source(count)}});
}

void Builder::for_each_bit(Int mask, const std::function<void(Int)>& body) {
  record({Op::loop, kNoValue, {source(mask)}});
  body({record({Op::lowest_bit, fresh(), {source(mask)}})});
  record({Op::end_bit_loop, kNoValue, {source(mask)}});
}

void Builder::for_each_vector(int64_t count, const std::function<void(int)>& body) {
  repeat(count / lanes(), [&] { body(lanes()); });
  if (count % lanes() != 0) body(static_cast<int>(count % lanes()));
}

void Builder::if_zero(Int value, const Body& then, const Body& otherwise) {
  branch(Op::if_zero, value, then, otherwise);
}

void Builder::if_negative(Int value, const Body& then, const Body& otherwise) {
  branch(Op::if_negative, value, then, otherwise);
}

void Builder::branch(Op test, Int value, const Body& then, const Body& otherwise) {
  record({test, kNoValue, {source(value)}});
  if (then) then();
  record({Op::otherwise});
  if (otherwise) otherwise();
  record({Op::end_if});
}

void Builder::interleave(int count, const std::function<void(int)>& body) {
  std::vector<std::vector<Instruction>> strands(count);
  size_t longest = 0;
  for (int i = 0; i < count; ++i) {
    strands[i].swap(program_.instructions);
    body(i);
    strands[i].swap(program_.instructions);
    longest = std::max(longest, strands[i].size());
  }
  for (size_t position = 0; position < longest; ++position) {
    for (const std::vector<Instruction>& strand : strands) {
      if (position < strand.size()) record(strand[position]);
    }
  }
}

Vec Builder::constant(float value) { return constant_bits(std::bit_cast<uint32_t>(value)); }

Vec Builder::constant_bits(uint32_t bits) {
  Lanes lanes;
  lanes.fill(bits);
  return constant_lanes(lanes);
}

Vec Builder::variable(VecOrFloat initial) { return compute(Op::copy, {initial}); }

void Builder::assign(Vec variable, VecOrFloat value) {
  const Vec from = value.in(*this);
  record(at(from.address, {Op::copy, variable.source.id, {from.source}}));
}

void Builder::move_into(Vec variable, Vec value) {
  // Other operations may write their result before they have read all their sources.
  Instruction& last = program_.instructions.back();
  constexpr std::array kSingle{Op::load, Op::add, Op::mul, Op::sqrt, Op::bit_add};
  const bool single = std::ranges::count(kSingle, last.op) > 0;
  if (single && value.source == Source{Source::Kind::value, last.result}) {
    last.result = variable.source.id;
  } else {
    assign(variable, value);
  }
}

Vec Builder::load(Address address, int count, Type type) {
  const Op op = type == Type::f32 ? Op::load : Op::load_value;
  return vec(record(at(address, typed(type, {op, fresh(), {}, count}))));
}

void Builder::store(Address address, Vec value, int count, Type type) {
  const Op op = type == Type::f32 ? Op::store : Op::store_value;
  record(at(address, typed(type, {op, kNoValue, {value.source}, count})));
}

Vec Builder::load_bits(Address address, int count, Type type) {
  return vec(record(at(address, typed(type, {Op::load, fresh(), {}, count}))));
}

void Builder::store_bits(Address address, Vec value, int count, Type type) {
  record(at(address, typed(type, {Op::store, kNoValue, {value.source}, count})));
}

Vec Builder::operand(Address address, int count) {
  return count == lanes() ? Vec{this, {Source::Kind::memory}, address} : load(address, count);
}

Vec Builder::broadcast(Address address, Type type) {
  if (type == Type::f32) return vec(record(at(address, {Op::broadcast, fresh()})));
  const Vec first = load(address, 1, type);
  return shuffle(first, first, {});
}

void Builder::prefetch_l1(Address address) { record(at(address, {Op::prefetch_l1})); }
void Builder::prefetch_l2(Address address) { record(at(address, {Op::prefetch_l2})); }

void Builder::accumulate(Vec sum, Vec a, Vec b, Product product) {
  record(at(b.address, {op_of(product, target_), sum.source.id, {a.source, b.source, sum.source}}));
}

void Builder::raise(Vec highest, Vec value, Type type) {
  record(at(value.address,
            typed(type, {Op::raise, highest.source.id, {highest.source, value.source}})));
}

void Builder::raise_tagged(Vec highest, Vec value, Vec tag_of_highest, Vec tag) {
  record({Op::raise_tagged,
          highest.source.id,
          {highest.source, value.source, tag_of_highest.source, tag.source}});
}

void Builder::add_if_same(Vec sum, Vec a, Vec b, Vec term) {
  record({Op::add_if_same, sum.source.id, {sum.source, a.source, b.source, term.source}});
}

void Builder::zero_matrix(int matrix) { record(on_matrices({Op::matrix_zero}, matrix)); }

void Builder::load_matrix(int matrix, Address address, int64_t row_bytes, bool keep_in_l1) {
  const Op op = keep_in_l1 ? Op::matrix_load : Op::matrix_stream;
  record(at(address, on_matrices({.op = op, .immediate = row_bytes}, matrix)));
}

void Builder::store_matrix(Address address, int64_t row_bytes, int matrix) {
  record(at(address, on_matrices({.op = Op::matrix_store, .immediate = row_bytes}, matrix)));
}

void Builder::accumulate_matrix(int sums, int inputs, int weights, Product product) {
  const Op op = product == Product::bf16 ? Op::matrix_bf16 : Op::matrix_u8s8;
  record(on_matrices({op}, sums, inputs, weights));
}

Vec Builder::shuffle(Vec a, Vec b, const Lanes& pattern) {
  return compute(Op::shuffle, {a, b}, intern(pattern));
}

Vec Builder::compute(Op op, std::initializer_list<VecOrFloat> sources, int64_t immediate) {
  Instruction instruction{op, fresh(), {}, immediate};
  std::ranges::transform(sources, instruction.sources.begin(), [&](const VecOrFloat& value) {
    const Vec operand = value.in(*this);
    if (operand.source.kind == Source::Kind::memory) instruction = at(operand.address, instruction);
    return operand.source;
  });
  return vec(record(instruction));
}

Vec operator+(VecOrFloat a, VecOrFloat b) { return apply(Op::add, {a, b}); }
Vec operator-(VecOrFloat a, VecOrFloat b) { return apply(Op::sub, {a, b}); }
Vec operator*(VecOrFloat a, VecOrFloat b) { return apply(Op::mul, {a, b}); }
Vec operator/(VecOrFloat a, VecOrFloat b) { return apply(Op::div, {a, b}); }
Vec min(VecOrFloat a, VecOrFloat b) { return apply(Op::min, {a, b}); }
Vec max(VecOrFloat a, VecOrFloat b) { return apply(Op::max, {a, b}); }
Vec sqrt(Vec a) { return apply(Op::sqrt, {a}); }
Vec rsqrt_estimate(Vec a) { return apply(Op::rsqrt_estimate, {a}); }
Vec fma(VecOrFloat a, VecOrFloat b, VecOrFloat c) { return apply(Op::fma, {a, b, c}); }
Vec fnma(VecOrFloat a, VecOrFloat b, VecOrFloat c) { return apply(Op::fnma, {a, b, c}); }

Vec select_less(VecOrFloat a, VecOrFloat b, VecOrFloat then, VecOrFloat otherwise) {
  return apply(Op::select_less, {a, b, then, otherwise});
}

Vec select_equal(VecOrFloat a, VecOrFloat b, VecOrFloat then, VecOrFloat otherwise) {
  return apply(Op::select_equal, {a, b, then, otherwise});
}

Vec bit_and(Vec a, uint32_t bits) {
  return apply(Op::bit_and, {a, a.builder->constant_bits(bits)});
}
Vec bit_or(Vec a, uint32_t bits) { return apply(Op::bit_or, {a, a.builder->constant_bits(bits)}); }
Vec bit_xor(Vec a, Vec b) { return apply(Op::bit_xor, {a, b}); }
Vec bit_add(Vec a, uint32_t bits) {
  return apply(Op::bit_add, {a, a.builder->constant_bits(bits)});
}
Vec bit_or(Vec a, Vec b) { return apply(Op::bit_or, {a, b}); }
Vec bit_add(Vec a, Vec b) { return apply(Op::bit_add, {a, b}); }
Vec bit_sub(Vec a, Vec b) { return apply(Op::bit_sub, {a, b}); }
Vec bit_mul(Vec a, uint32_t bits) {
  return apply(Op::bit_mul, {a, a.builder->constant_bits(bits)});
}

Vec keep_lanes(Vec a, int count) {
  Lanes mask{};
  std::fill_n(mask.begin(), count, ~0U);
  return apply(Op::bit_and, {a, a.builder->constant_lanes(mask)});
}

Vec to_float(Vec a) { return apply(Op::to_float, {a}); }
Vec shift_left(Vec a, int bits) { return apply(Op::shift_left, {a}, bits); }
Vec shift_signed(Vec a, int bits) { return apply(Op::shift_signed, {a}, bits); }
Vec shift_right(Vec a, int bits) { return apply(Op::shift_right, {a}, bits); }

}  // namespace tilefold::impl::jit
