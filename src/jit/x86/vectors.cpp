// Emits the vector operations.
#include <optional>
#include <stdexcept>

#include "jit/x86/emitter.hpp"

namespace tilefold::impl::jit::x86 {
namespace {

using Xbyak::Xmm;

constexpr uint8_t kEqual = 0x00;
constexpr uint8_t kUnordered = 0x03;
constexpr uint8_t kLess = 0x11;
constexpr uint8_t kNotLess = 0x15;

// Gives the immediate with which vshufps gives this pattern: in every quad, two of a and two of b.
std::optional<uint8_t> as_quad_shuffle(const Lanes& pattern, uint32_t lanes, uint32_t start_of_b) {
  uint32_t immediate = 0;
  for (uint32_t i = 0; i < lanes; ++i) {
    const uint32_t choice = pattern[i % 4] % 4;
    if (pattern[i] != (i % 4 < 2 ? 0 : start_of_b) + i / 4 * 4 + choice) return std::nullopt;
    immediate |= choice << (i % 4 * 2);
  }
  return immediate;
}

// Gives the immediate with which vperm2f128 gives this pattern of eight: two whole quads.
std::optional<uint8_t> as_two_quads(const Lanes& pattern) {
  for (uint32_t i = 0; i < 8; ++i) {
    if (pattern[i] != pattern[i & 4] / 4 * 4 + i % 4) return std::nullopt;
  }
  return pattern[0] / 4 + pattern[4] / 4 * 16;
}

// Gives the immediate with which vshuff32x4 gives this pattern of sixteen: two quads of a and two
// of b.
std::optional<uint8_t> as_four_quads(const Lanes& pattern) {
  uint32_t immediate = 0;
  for (uint32_t i = 0; i < 16; ++i) {
    const uint32_t choice = pattern[i & 12] / 4 % 4;
    if (pattern[i] != i / 8 * 16 + choice * 4 + i % 4) return std::nullopt;
    immediate |= choice << (i / 4 * 2);
  }
  return immediate;
}

// Gives how far this pattern slides along a followed by b, within each group of `group` lanes.
std::optional<uint8_t> as_slide(const Lanes& pattern, uint32_t lanes, uint32_t group) {
  for (uint32_t i = 0; i < lanes; ++i) {
    const uint32_t from = i % group + pattern[0];
    if (pattern[i] != from / group * lanes + i / group * group + from % group) return std::nullopt;
  }
  return pattern[0] < group ? std::optional<uint8_t>(pattern[0]) : std::nullopt;
}

}  // namespace

Emitter::Vector Emitter::vector(int index) const {
  return avx512_ ? Vector(index, Xbyak::Operand::ZMM, 512) : Vector(index);
}

Emitter::Vector Emitter::result(std::initializer_list<Source> reusable) {
  return vector(registers_.result(Bank::vector, reusable));
}

Emitter::Vector Emitter::temporary() { return vector(registers_.temporary(Bank::vector)); }

Xbyak::Address Emitter::constant(int64_t index) {
  return ptr[rip + static_cast<const void*>(getCode() + index * sizeof(Lanes))];
}

Xbyak::Address Emitter::own_constant(const Lanes& lanes) {
  return ptr[rip + own_constants_[lanes]];
}

Xbyak::Address Emitter::splat(uint32_t bits) {
  Lanes lanes;
  lanes.fill(bits);
  return own_constant(lanes);
}

// The result is valid until the next call.
const Xbyak::Operand& Emitter::operand(const Source& source) {
  if (source.is_value() || (source.kind == Source::Kind::broadcast && !avx512_)) {
    return register_operand_ = in_register(source);
  }
  if (source.kind == Source::Kind::constant) return memory_operand_ = constant(source.id);
  return memory_operand_ = (source.kind == Source::Kind::memory ? ptr : ptr_b)[location()];
}

void Emitter::move(const Vector& to, const Source& from) {
  if (from.is_value()) {
    if (registers_.of(from.id) != to.getIdx()) vmovaps(to, vector(registers_.of(from.id)));
  } else if (from.kind == Source::Kind::broadcast) {
    vbroadcastss(to, ptr[location()]);
  } else if (from.kind == Source::Kind::memory) {
    vmovups(to, ptr[location()]);
  } else if (program_.constants[from.id] == Lanes{}) {
    vxorps(Xmm(to.getIdx()), Xmm(to.getIdx()), Xmm(to.getIdx()));
  } else {
    vmovups(to, constant(from.id));
  }
}

Emitter::Vector Emitter::in_register(const Source& source) {
  if (source.is_value()) return vector(registers_.of(source.id));
  const Vector loaded = temporary();
  move(loaded, source);
  return loaded;
}

void Emitter::emit_vector() {
  const Source& a = now_->sources[0];
  const auto bits = static_cast<uint8_t>(now_->immediate);
  switch (now_->op) {
    case Op::non_finite: return emit_non_finite();
    case Op::mark_lanes: return emit_mark_lanes();
    case Op::load:
    case Op::load_value: return emit_load();
    case Op::broadcast: return vbroadcastss(result(), ptr[location()]);
    case Op::store:
    case Op::store_value: return emit_store();
    case Op::prefetch_l1: return prefetcht0(ptr[location()]);
    case Op::prefetch_l2: return prefetcht1(ptr[location()]);
    case Op::copy: return move(result({a}), a);
    case Op::sqrt: return vsqrtps(result({a}), operand(a));
    case Op::rsqrt_estimate:
      return avx512_ ? vrsqrt14ps(result({a}), operand(a)) : vrsqrtps(result({a}), operand(a));
    case Op::shift_left: return vpslld(result({a}), in_register(a), bits);
    case Op::shift_signed: return vpsrad(result({a}), in_register(a), bits);
    case Op::shift_right: return vpsrld(result({a}), in_register(a), bits);
    case Op::fma:
    case Op::fnma: return emit_fma();
    case Op::select_less:
    case Op::select_equal: return emit_select();
    case Op::raise_tagged: return emit_raise_tagged();
    case Op::raise: return emit_raise();
    case Op::add_if_same: return emit_add_if_same();
    case Op::shuffle: return emit_shuffle();
    case Op::permute: {
      const Vector pattern = in_register(a);
      const Source& b = now_->sources[1];
      return vpermps(result({a, b}), pattern, operand(b));
    }
    case Op::dot_bf16:
    case Op::dot_s16:
    case Op::dot_u8s8: return emit_dot();
    case Op::to_float: return vcvtdq2ps(result({a}), operand(a));
    default: return emit_binary();
  }
}

void Emitter::emit_binary() {
  Source first = now_->sources[0];
  Source second = now_->sources[1];
  if (!first.is_value() && (now_->op == Op::add || now_->op == Op::mul)) std::swap(first, second);
  const Vector a = in_register(first);
  const Xbyak::Operand& b = operand(second);
  const Vector to = result({first, second});
  switch (now_->op) {
    case Op::add: return vaddps(to, a, b);
    case Op::sub: return vsubps(to, a, b);
    case Op::mul: return vmulps(to, a, b);
    case Op::div: return vdivps(to, a, b);
    case Op::min: return vminps(to, a, b);
    case Op::max: return vmaxps(to, a, b);
    case Op::bit_and: return vandps(to, a, b);
    case Op::bit_or: return vorps(to, a, b);
    case Op::bit_xor: return vxorps(to, a, b);
    case Op::bit_add: return vpaddd(to, a, b);
    case Op::bit_sub: return vpsubd(to, a, b);
    case Op::bit_mul: return vpmulld(to, a, b);
    default: throw std::logic_error("the x86 back end lacks an operation");
  }
}

// An FMA overwrites one of its three sources, and only its last may be in memory.
void Emitter::emit_fma() {
  Source a = now_->sources[0];
  Source b = now_->sources[1];
  const Source c = now_->sources[2];
  const bool negate = now_->op == Op::fnma;
  if (!a.is_value() || (registers_.expendable(b) && !registers_.expendable(a))) std::swap(a, b);
  if (registers_.expendable(a) && !registers_.expendable(c)) {
    const Vector to = result({a});
    if (b.is_value()) {
      const Vector factor = in_register(b);
      return negate ? vfnmadd213ps(to, factor, operand(c)) : vfmadd213ps(to, factor, operand(c));
    }
    const Vector addend = in_register(c);
    return negate ? vfnmadd132ps(to, addend, operand(b)) : vfmadd132ps(to, addend, operand(b));
  }
  const Vector to = result({c});
  move(to, c);
  const Vector factor = in_register(a);
  return negate ? vfnmadd231ps(to, factor, operand(b)) : vfmadd231ps(to, factor, operand(b));
}

void Emitter::emit_select() {
  const auto& [a, b, then, otherwise] = now_->sources;
  const uint8_t predicate = now_->op == Op::select_less ? kLess : kEqual;
  if (avx512_) {
    vcmpps(k7, in_register(a), operand(b), predicate);
    vblendmps(result({a, b, then, otherwise}) | k7, in_register(otherwise), operand(then));
    return;
  }
  const Vector left = in_register(a);
  const Vector mask = a.is_value() ? temporary() : left;
  vcmpps(mask, left, operand(b), predicate);
  vblendvps(result({a, b, then, otherwise}), in_register(otherwise), operand(then), mask);
}

void Emitter::emit_raise() {
  const Vector highest = result();
  const Xbyak::Operand& value = operand(now_->sources[1]);
  if (now_->type == Type::u8) return vpmaxub(highest, highest, value);
  if (now_->type == Type::s8) return vpmaxsb(highest, highest, value);
  if (now_->type == Type::s32) return vpmaxsd(highest, highest, value);
  // The instruction passes on its second source's NaN, but not its first's.
  if (avx512_) {
    vcmpps(k7, highest, highest, kEqual);
    return vmaxps(highest | k7, highest, value);
  }
  const Vector is_nan = temporary();
  vcmpps(is_nan, highest, highest, kUnordered);
  vmaxps(highest, highest, value);
  vorps(highest, highest, is_nan);
}

void Emitter::emit_raise_tagged() {
  const Vector highest = result();
  const Vector value = in_register(now_->sources[1]);
  const Vector kept_tag = in_register(now_->sources[2]);
  const Vector tag = in_register(now_->sources[3]);
  if (avx512_) {  // The mask has the lanes that stay.
    vcmpps(k7, value, value, kEqual);
    vcmpps(k7 | k7, highest, value, kNotLess);
    vblendmps(highest | k7, value, highest);
    return vblendmps(kept_tag | k7, tag, kept_tag);
  }
  const Vector wins = temporary();
  const Vector is_nan = temporary();
  vcmpps(is_nan, value, value, kUnordered);
  vcmpps(wins, highest, value, kLess);
  vorps(wins, wins, is_nan);
  vblendvps(highest, highest, value, wins);
  vblendvps(kept_tag, kept_tag, tag, wins);
}

void Emitter::emit_add_if_same() {
  const Vector sum = result();
  const Vector a = in_register(now_->sources[1]);
  if (avx512_) {
    vpcmpeqd(k7, a, operand(now_->sources[2]));
    return vaddps(sum | k7, sum, operand(now_->sources[3]));
  }
  const Vector term = temporary();
  vpcmpeqd(term, a, operand(now_->sources[2]));
  vandps(term, term, operand(now_->sources[3]));
  vaddps(sum, sum, term);
}

void Emitter::emit_shuffle() {
  const Source& first = now_->sources[0];
  const Source& second = now_->sources[1];
  const Vector a = in_register(first);
  const Vector b = in_register(second);
  const Lanes& pattern = program_.constants[now_->immediate];
  if (const auto immediate = as_quad_shuffle(pattern, lanes_, first == second ? 0 : lanes_)) {
    return vshufps(result({first, second}), a, b, *immediate);
  }
  if (const auto immediate = as_two_quads(pattern); immediate && !avx512_) {
    return vperm2f128(result({first, second}), a, b, *immediate);
  }
  if (const auto immediate = as_four_quads(pattern); immediate && avx512_) {
    return vshuff32x4(result({first, second}), a, b, *immediate);
  }
  if (const auto count = as_slide(pattern, lanes_, avx512_ ? lanes_ : 4)) {
    const Vector to = result({first, second});
    return avx512_ ? valignd(to, b, a, *count) : vpalignr(to, b, a, *count * 4);
  }
  const Vector to = result();
  vmovups(to, constant(now_->immediate));
  if (first == second) return vpermps(to, to, a);
  if (avx512_) return vpermi2ps(to, a, b);
  uint32_t lanes_of_b = 0;
  for (int i = 0; i < lanes_; ++i) lanes_of_b |= pattern[i] / lanes_ << i;
  const Vector from_b = temporary();
  vpermps(from_b, to, b);
  vpermps(to, to, a);
  vblendps(to, to, from_b, static_cast<uint8_t>(lanes_of_b));
}

void Emitter::emit_non_finite() {
  const Vector value = in_register(now_->sources[0]);
  const Vector difference = temporary();
  const Xbyak::Reg32 flags(registers_.result(Bank::integer));
  vsubps(difference, value, value);  // 0 if it is finite, else NaN.
  if (avx512_) {
    vcmpps(k7, difference, difference, kUnordered);
    kmovw(flags, k7);
  } else {
    vcmpps(difference, difference, difference, kUnordered);
    vmovmskps(flags, difference);
  }
}

void Emitter::emit_mark_lanes() {
  const Vector zero = temporary();
  const Xbyak::Reg64 flags(registers_.temporary(Bank::integer));
  vxorps(zero, zero, zero);
  if (avx512_) {
    vcmpneqps(k7, zero, operand(now_->sources[1]));
    kmovw(flags.cvt32(), k7);
  } else {
    vcmpneqps(zero, zero, operand(now_->sources[1]));
    vmovmskps(flags.cvt32(), zero);
  }
  if (now_->immediate > 0) shl(flags, static_cast<int>(now_->immediate));
  or_(integer(0), flags);
}

}  // namespace tilefold::impl::jit::x86
