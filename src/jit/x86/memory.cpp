// Emits loads and stores of whole and partial vectors in every type. AVX-512 masks them. AVX2
// builds partial vectors from plain moves, because its masked stores are slow on Zen.
#include <algorithm>
#include <bit>

#include "jit/x86/emitter.hpp"

namespace tilefold::impl::jit::x86 {
namespace {

using Xbyak::Opmask;
using Xbyak::Xmm;

constexpr size_t kReservedMasks = 6;  // k1 to k6. k7 serves one instruction at a time.
constexpr uint8_t kToNearestEven = 0;

bool is_transfer(Op op) {
  return op == Op::load || op == Op::load_value || op == Op::store || op == Op::store_value;
}

// Gives the first four or eight lanes. Their move is faster than a masked one, whose unused lanes
// may cross a cache line.
Xmm first_lanes(const Xmm& vector, int64_t count) {
  return count == 4 ? Xmm(vector.getIdx()) : Xmm(Xbyak::Operand::YMM, vector.getIdx());
}

}  // namespace

void Emitter::set_mask(const Opmask& mask, int64_t count, const Xbyak::Reg32& through) {
  mov(through, (1U << count) - 1);
  kmovw(mask, through);
}

void Emitter::reserve_masks() {
  for (const Instruction& instruction : program_.instructions) {
    const int64_t count = instruction.immediate;
    if (is_transfer(instruction.op) && count < lanes_ && mask_counts_.size() < kReservedMasks &&
        std::ranges::count(mask_counts_, count) == 0) {
      mask_counts_.push_back(count);
      set_mask(Opmask(static_cast<int>(mask_counts_.size())), count, eax);
    }
  }
}

Opmask Emitter::mask_of_first(int64_t count) {
  const auto reserved = std::ranges::find(mask_counts_, count);
  if (reserved != mask_counts_.end()) return Opmask(int(reserved - mask_counts_.begin()) + 1);
  set_mask(k7, count, Xbyak::Reg32(registers_.temporary(Bank::integer)));
  return k7;
}

// Gives a store's address, with the mask of its lanes.
Xbyak::Address Emitter::masked_location() {
  const Xbyak::Address place = ptr[location()];
  return now_->immediate == lanes_ ? place : place | mask_of_first(now_->immediate);
}

void Emitter::load_bytes(const Xmm& to, const Xbyak::RegExp& from, int64_t count) {
  if (count >= 16) return vmovups(to, ptr[from]);
  if (count >= 8) {
    vmovq(to, ptr[from]);
  } else if (count >= 4) {
    vmovss(to, ptr[from]);
  } else {
    vxorps(to, to, to);
  }
  if (count >= 12) vinsertps(to, to, ptr[from + 8], 0x20);
  if ((count & 2) != 0) vpinsrw(to, to, ptr[from + (count & 12)], uint8_t((count & 12) / 2));
  if ((count & 1) != 0) vpinsrb(to, to, ptr[from + (count & 14)], uint8_t(count & 14));
}

void Emitter::store_bytes(const Xbyak::RegExp& to, const Xmm& from, int64_t count) {
  if (count >= 16) return vmovups(ptr[to], from);
  if (count >= 8) {
    vmovq(ptr[to], from);
  } else if (count >= 4) {
    vmovss(ptr[to], from);
  }
  if (count >= 12) vextractps(ptr[to + 8], from, 2);
  if ((count & 2) != 0) vpextrw(ptr[to + (count & 12)], from, uint8_t((count & 12) / 2));
  if ((count & 1) != 0) vpextrb(ptr[to + (count & 14)], from, uint8_t(count & 14));
}

void Emitter::load_words(const Vector& to) {
  const int64_t count = now_->immediate;
  const Xbyak::RegExp from = location();
  if (count == lanes_) return vmovups(to, ptr[from]);
  if (count == 4 || count == 8) return vmovups(first_lanes(to, count), ptr[from]);
  if (avx512_ && count > 1) return vmovups(to | mask_of_first(count) | T_z, ptr[from]);
  load_bytes(Xmm(to.getIdx()), from, 4 * count);
  if (count <= 4) return;
  const Xmm high(temporary().getIdx());
  load_bytes(high, from + 16, 4 * count - 16);
  vinsertf128(to, to, high, 1);
}

void Emitter::store_words(const Vector& from) {
  const int64_t count = now_->immediate;
  if (count == 4 || count == 8) return vmovups(ptr[location()], first_lanes(from, count));
  if (count == lanes_ || (avx512_ && count > 1)) return vmovups(masked_location(), from);
  const Xbyak::RegExp to = location();
  store_bytes(to, Xmm(from.getIdx()), 4 * count);
  if (count <= 4) return;
  const Xmm high(temporary().getIdx());
  vextractf128(high, from, 1);
  store_bytes(to + 16, high, 4 * count - 16);
}

void Emitter::emit_load() {
  const int64_t count = now_->immediate;
  const Type type = now_->type;
  const bool converts = now_->op == Op::load_value;
  const Vector to = result();
  const auto widen = [&](const Vector& wide, const Xbyak::Operand& narrow) {
    switch (type) {
      case Type::s8: return vpmovsxbd(wide, narrow);
      case Type::u8: return vpmovzxbd(wide, narrow);
      case Type::s16: return vpmovsxwd(wide, narrow);
      default:
        return type == Type::f16 && converts ? vcvtph2ps(wide, narrow) : vpmovzxwd(wide, narrow);
    }
  };
  if (size_of(type) == 4) {
    load_words(to);
  } else if (count == lanes_) {
    widen(to, ptr[location()]);
  } else if (avx512_) {
    const Xbyak::RegExp from = location();
    widen(to | mask_of_first(count) | T_z, ptr[from]);
  } else {
    load_bytes(Xmm(to.getIdx()), location(), count * size_of(type));
    widen(to, Xmm(to.getIdx()));
  }
  if (converts && type == Type::bf16) vpslld(to, to, 16);
  if (converts && is_integer(type)) vcvtdq2ps(to, to);
}

void Emitter::emit_store() {
  const Type type = now_->type;
  const Vector value = in_register(now_->sources[0]);
  if (now_->op == Op::store)
    return size_of(type) == 4 ? store_words(value) : store_narrow(value, 0);
  if (is_integer(type)) return store_integers(value);
  if (type == Type::bf16) return store_bf16(value);
  if (avx512_) return vcvtps2ph(masked_location(), value, kToNearestEven);
  const Xmm halves(temporary().getIdx());
  vcvtps2ph(halves, value, kToNearestEven);
  store_packed(halves);
}

void Emitter::store_packed(const Xmm& elements) {
  store_bytes(location(), elements, now_->immediate * size_of(now_->type));
}

// Each lane's element starts at `first_byte`, which only AVX2 may set.
void Emitter::store_narrow(const Vector& from, int first_byte) {
  const int64_t size = size_of(now_->type);
  if (avx512_)
    return size == 1 ? vpmovdb(masked_location(), from) : vpmovdw(masked_location(), from);
  std::array<uint8_t, sizeof(Lanes)> choices{};
  for (int64_t i = 0; i < 4 * size; ++i) {
    choices[i] = choices[16 + i] = static_cast<uint8_t>(i / size * 4 + i % size + first_byte);
  }
  const Vector halves = first_byte != 0 ? from : temporary();
  const Xmm low(halves.getIdx());
  vpshufb(halves, from, own_constant(std::bit_cast<Lanes>(choices)));
  if (size == 2) {
    vpermq(halves, halves, 0x08);
  } else if (now_->immediate > 4) {
    const Xmm high(temporary().getIdx());
    vextracti128(high, halves, 1);
    vpunpckldq(low, low, high);
  }
  store_packed(low);
}

// There is no instruction for this rounding, so it adds just under half a unit, and one more if the
// result is odd.
void Emitter::store_bf16(const Vector& value) {
  constexpr uint32_t kQuiet = 0x00400000;
  const Vector rounded = temporary();
  if (target_.has_bf16) {
    const Xbyak::Ymm halves(rounded.getIdx());
    vcvtneps2bf16(halves, value);
    return vmovdqu16(masked_location(), halves);
  }
  if (avx512_) {
    vptestmd(k7, value, splat(0x10000));
    vpaddd(rounded, value, splat(0x7fff));
    vpaddd(rounded | k7, value, splat(0x8000));
    vcmpunordps(k7, value, value);
    vpord(rounded | k7, value, splat(kQuiet));
    vpsrld(rounded, rounded, 16);
    return store_narrow(rounded, 0);
  }
  const Vector is_nan = temporary();
  vpsrld(rounded, value, 16);
  vpand(rounded, rounded, splat(1));
  vpaddd(rounded, rounded, splat(0x7fff));
  vcmpunordps(is_nan, value, value);
  vpandn(rounded, is_nan, rounded);
  vpaddd(rounded, rounded, value);
  vpand(is_nan, is_nan, splat(kQuiet));
  vpor(rounded, rounded, is_nan);
  store_narrow(rounded, 2);
}

// The conversion makes the lowest s32 of NaN and of all that is out of range.
void Emitter::store_integers(const Vector& value) {
  const Type type = now_->type;
  const Vector whole = temporary();
  if (avx512_ && type == Type::u8) {
    vmaxps(whole, value, splat(0));
    vcvtps2dq(whole, whole);
    return vpmovusdb(masked_location(), whole);
  }
  vmovups(whole, splat(std::bit_cast<uint32_t>(highest_of(type))));
  vminps(whole, whole, value);
  vcvtps2dq(whole, whole);
  if (type == Type::s32) return store_words(whole);
  if (avx512_)
    return type == Type::s8 ? vpmovsdb(masked_location(), whole)
                            : vpmovsdw(masked_location(), whole);
  const Xmm low(whole.getIdx());
  const Xmm high(temporary().getIdx());
  vextracti128(high, whole, 1);
  vpackssdw(low, low, high);
  if (type == Type::s8) vpacksswb(low, low, low);
  if (type == Type::u8) vpackuswb(low, low, low);
  store_packed(low);
}

}  // namespace tilefold::impl::jit::x86
