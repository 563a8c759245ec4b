// Emits the products of narrow types: VNNI, AVX-512 BF16 and AMX.
#include <bit>

#include "jit/x86/emitter.hpp"

namespace tilefold::impl::jit::x86 {
namespace {

// The operand of ldtilecfg.
struct TileConfiguration {
  uint8_t palette = 1;
  std::array<uint8_t, 15> reserved{};
  std::array<uint16_t, 16> row_bytes{};
  std::array<uint8_t, 16> rows{};
};

Lanes configuration_of(const MatrixShape& shape) {
  TileConfiguration configuration;
  for (int i = 0; i < MatrixShape::kCount; ++i) {
    configuration.row_bytes[i] = static_cast<uint16_t>(4 * shape.words_of(i));
    configuration.rows[i] = static_cast<uint8_t>(shape.rows_of(i));
  }
  return std::bit_cast<Lanes>(configuration);
}

}  // namespace

void Emitter::emit_dot() {
  const Vector sum = result();
  const Vector a = in_register(now_->sources[0]);
  const Xbyak::Operand& b = operand(now_->sources[1]);
  const auto encoding = avx512_ ? Xbyak::EvexEncoding : Xbyak::VexEncoding;
  if (now_->op == Op::dot_bf16) return vdpbf16ps(sum, a, b);
  const bool is_bytes = now_->op == Op::dot_u8s8;
  if (target_.has_u8s8)
    return is_bytes ? vpdpbusd(sum, a, b, encoding) : vpdpwssd(sum, a, b, encoding);
  const Vector pairs = temporary();
  if (is_bytes) {
    vpmaddubsw(pairs, a, b);  // It saturates, so the caller must keep each pair within 16 bits.
    vpmaddwd(pairs, pairs, splat(0x00010001));
  } else {
    vpmaddwd(pairs, a, b);
  }
  vpaddd(sum, sum, pairs);
}

bool Emitter::emit_matrix() {
  if (now_->op < Op::matrix_configure) return false;
  const Xbyak::Tmm x(now_->matrices[0]);
  const Xbyak::Tmm y(now_->matrices[1]);
  const Xbyak::Tmm z(now_->matrices[2]);
  // The index register is the rows' stride, so a far offset has to join the base.
  const auto rows = [this] {
    const Xbyak::Reg64 stride = integer_temporary(now_->immediate);
    const Xbyak::Reg64 base = address_base();
    if (now_->offset == static_cast<int32_t>(now_->offset)) {
      return ptr[base + stride + now_->offset];
    }
    const Xbyak::Reg64 start = integer_temporary(now_->offset);
    add(start, base);
    return ptr[start + stride];
  };
  switch (now_->op) {
    case Op::matrix_configure:
      ldtilecfg(own_constant(configuration_of(program_.matrix_shape)));
      break;
    case Op::matrix_release: tilerelease(); break;
    case Op::matrix_zero: tilezero(x); break;
    case Op::matrix_load: tileloadd(x, rows()); break;
    case Op::matrix_stream: tileloaddt1(x, rows()); break;
    case Op::matrix_store: tilestored(rows(), x); break;
    case Op::matrix_bf16: tdpbf16ps(x, y, z); break;
    default: tdpbusd(x, y, z);
  }
  return true;
}

}  // namespace tilefold::impl::jit::x86
