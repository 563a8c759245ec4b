// Emits the vector operations.
#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "jit/arm/emitter.hpp"

namespace tilefold::impl::jit::arm {
namespace {

struct Shuffle {
  Constant pattern;
  const Form* form;
  int immediate = 0;
};

// The shuffles that take one instruction and no table.
constexpr auto kShuffles = std::to_array<Shuffle>({
    {{0, 2, 4, 6}, &kUzp1},
    {{1, 3, 5, 7}, &kUzp2},
    {{0, 4, 2, 6}, &kTrn1},
    {{1, 5, 3, 7}, &kTrn2},
    {{0, 4, 1, 5}, &kZip1},
    {{2, 6, 3, 7}, &kZip2},
    {{0, 1, 4, 5}, &kZip1Pairs},
    {{2, 3, 6, 7}, &kZip2Pairs},
    {{1, 2, 3, 4}, &kExt, 4},
    {{2, 3, 4, 5}, &kExt, 8},
    {{3, 4, 5, 6}, &kExt, 12},
});

// A lane's number times the first, plus the second, gives the numbers of its four bytes.
constexpr uint32_t kBytesOfLane = 0x04040404;
constexpr uint32_t kBytesWithinLane = 0x03020100;

// Gives the table for the lanes that come from the vector whose first lane has this number.
Constant table_for(Constant pattern, uint32_t first) {
  for (uint32_t& lane : pattern) {
    lane = lane - first < 4 ? (lane - first) * kBytesOfLane + kBytesWithinLane : ~0U;
  }
  return pattern;
}

}  // namespace

void Emitter::emit_vector() {
  constexpr int kToL1 = 0;
  constexpr int kToL2 = 2;
  const Source& a = now_->sources[0];
  switch (now_->op) {
    case Op::non_finite: return emit_non_finite();
    case Op::mark_lanes: return emit_mark_lanes();
    case Op::load:
    case Op::load_value: return emit_load();
    case Op::broadcast: return move(result(), {Source::Kind::broadcast});
    case Op::store:
    case Op::store_value: return emit_store();
    case Op::prefetch_l1: return transfer(kPrefetch, kToL1, now_->offset & -8);
    case Op::prefetch_l2: return transfer(kPrefetch, kToL2, now_->offset & -8);
    case Op::copy: return move(result({a}), a);
    case Op::add: return emit_binary(kFadd);
    case Op::sub: return emit_binary(kFsub);
    case Op::mul: return emit_binary(kFmul);
    case Op::div: return emit_binary(kFdiv);
    case Op::min:
    case Op::max: return emit_extreme();
    case Op::sqrt: return emit_unary(kFsqrt);
    case Op::fma:
    case Op::fnma:
    case Op::dot_bf16_to_odd:
    case Op::dot_s16:
    case Op::dot_u8s8:
    case Op::dot_s8s8: return emit_product();
    case Op::select_less:
    case Op::select_equal: return emit_select();
    case Op::shuffle: return emit_shuffle();
    case Op::permute: return emit_permute();
    case Op::raise: return emit_raise();
    case Op::raise_tagged: return emit_raise_tagged();
    case Op::add_if_same: return emit_add_if_same();
    case Op::rsqrt_estimate: return emit_root_estimate();
    case Op::bit_and: return emit_binary(kAnd);
    case Op::bit_or: return emit_binary(kOrr);
    case Op::bit_xor: return emit_binary(kEor);
    case Op::bit_add: return emit_binary(kAdd);
    case Op::bit_sub: return emit_binary(kSub);
    case Op::bit_mul: return emit_binary(kMul);
    case Op::to_float: return emit_unary(kScvtf);
    case Op::shift_left: return emit_unary(kShl);
    case Op::shift_signed: return emit_unary(now_->immediate == 0 ? kShl : kSshr);
    case Op::shift_right: return emit_unary(now_->immediate == 0 ? kShl : kUshr);
    default: throw std::logic_error("the NEON back end lacks an operation");
  }
}

void Emitter::emit_unary(const Form& form) {
  const int a = in_register(now_->sources[0]);
  put(form, result({now_->sources[0]}), a, 0, now_->immediate);
}

void Emitter::emit_binary(const Form& form) {
  const int a = in_register(now_->sources[0]);
  const int b = in_register(now_->sources[1]);
  put(form, result({now_->sources[0], now_->sources[1]}), a, b);
}

// The instructions pass on either source's NaN, so they serve only if the first has none.
void Emitter::emit_extreme() {
  const bool is_max = now_->op == Op::max;
  const Source& first = now_->sources[0];
  const auto is_nan = [](uint32_t bits) { return std::isnan(std::bit_cast<float>(bits)); };
  if (first.kind == Source::Kind::constant && std::ranges::none_of(constant_of(first), is_nan)) {
    return emit_binary(is_max ? kFmax : kFmin);
  }
  const int a = in_register(first);
  const int b = in_register(now_->sources[1]);
  const int to = result();
  put(kFcmgt, to, is_max ? a : b, is_max ? b : a);
  put(kBsl, to, a, b);
}

void Emitter::emit_select() {
  const int a = in_register(now_->sources[0]);
  const int b = in_register(now_->sources[1]);
  const int then = in_register(now_->sources[2]);
  const int otherwise = in_register(now_->sources[3]);
  const int to = result();
  put(now_->op == Op::select_less ? kFcmgt : kFcmeq, to, b, a);
  put(kBsl, to, then, otherwise);
}

// The instruction gives 8 bits, and one of Newton's steps doubles them. At 0 and at infinity the
// step's factor is NaN, which a bound replaces.
void Emitter::emit_root_estimate() {
  const int a = in_register(now_->sources[0]);
  const int bound = splat(std::bit_cast<uint32_t>(1.5F));
  const int factor = temporary();
  const int estimate = result();
  put(kFrsqrte, estimate, a);
  put(kFmul, factor, a, estimate);
  put(kFrsqrts, factor, factor, estimate);
  put(kFminnm, factor, factor, bound);
  put(kFmul, estimate, estimate, factor);
}

void Emitter::emit_raise() {
  switch (now_->type) {
    case Type::u8: return emit_binary(kUmaxBytes);
    case Type::s8: return emit_binary(kSmaxBytes);
    case Type::s32: return emit_binary(kSmax);
    default: return emit_binary(kFmax);
  }
}

void Emitter::emit_raise_tagged() {
  const int highest = result();
  const int value = in_register(now_->sources[1]);
  const int tag = in_register(now_->sources[3]);
  const int wins = temporary();
  const int is_number = temporary();
  put(kFcmgt, wins, value, highest);
  put(kFcmeq, is_number, value, value);
  put(kOrn, wins, wins, is_number);
  put(kBit, highest, value, wins);
  put(kBit, in_register(now_->sources[2]), tag, wins);
}

void Emitter::emit_add_if_same() {
  const int sum = result();
  const int a = in_register(now_->sources[1]);
  const int b = in_register(now_->sources[2]);
  const int addend = in_register(now_->sources[3]);
  const int term = temporary();
  put(kCmeq, term, a, b);
  put(kAnd, term, term, addend);
  put(kFadd, sum, sum, term);
}

void Emitter::emit_shuffle() {
  const Source& first = now_->sources[0];
  const Source& second = now_->sources[1];
  const int a = in_register(first);
  const int b = first == second ? a : in_register(second);
  const Constant pattern = constant_of({Source::Kind::constant, static_cast<int>(now_->immediate)});
  const auto register_of = [&](uint32_t lane) { return lane < 4 ? a : b; };
  const auto gives = [&](const Constant& lanes, int n, int m) {
    return std::ranges::equal(lanes, pattern, [&](uint32_t given, uint32_t wanted) {
      return given % 4 == wanted % 4 && (given < 4 ? n : m) == register_of(wanted);
    });
  };
  for (const auto& [lanes, form, immediate] : kShuffles) {
    for (const auto& [n, m] : {std::pair(a, b), std::pair(b, a)}) {
      if (gives(lanes, n, m)) return put(*form, result({first, second}), n, m, immediate);
    }
  }
  const int only = register_of(pattern[0]);
  const uint32_t lane = pattern[0] % 4;
  if (gives({lane, lane, lane, lane}, only, only)) {
    return put(kDup, result({first, second}), only, 0, lane);
  }
  if (gives({1, 0, 3, 2}, only, only)) return put(kRev64, result({first, second}), only);
  const Constant within{lane, pattern[1] % 4, pattern[2] % 4, pattern[3] % 4};
  if (gives(within, only, only)) {
    const int table = constant(table_for(within, 0));
    return put(kTbl, result({first, second}), only, table);
  }
  const int from_a = constant(table_for(pattern, 0));
  const int from_b = constant(table_for(pattern, 4));
  const int to = result({first});
  put(kTbl, to, a, from_a);
  put(kTbx, to, b, from_b);
}

void Emitter::emit_permute() {
  const int pattern = in_register(now_->sources[0]);
  const int values = in_register(now_->sources[1]);
  const int to = result({now_->sources[0] == now_->sources[1] ? Source{} : now_->sources[0]});
  const int step = temporary();
  const auto apply = [&](const Form& form, int from, uint32_t bits) {
    load_constant(step, {bits, bits, bits, bits});
    put(form, to, from, step);
  };
  apply(kAnd, pattern, 3);
  apply(kMul, to, kBytesOfLane);
  apply(kAdd, to, kBytesWithinLane);
  put(kTbl, to, values, to);
}

void Emitter::emit_non_finite() {
  const int value = in_register(now_->sources[0]);
  const int difference = temporary();
  put(kFsub, difference, value, value);  // +0 if it is finite, else NaN.
  put(kUmaxv, difference, difference);
  put(kFmovToInteger, integer_result(), difference);
}

void Emitter::emit_mark_lanes() {
  const int value = in_register(now_->sources[1]);
  const int bits = constant({1, 2, 4, 8});
  const int marks = temporary();
  put(kFcmeqZero, marks, value);
  put(kBic, marks, bits, marks);
  put(kAddv, marks, marks);
  put(kFmovToInteger, kScratch, marks);
  put(kOrShifted, integer_result(), integer(0), kScratch, now_->immediate);
}

}  // namespace tilefold::impl::jit::arm
