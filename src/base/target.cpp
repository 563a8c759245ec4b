#include "base/target.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.hpp"

namespace tilefold::impl {
namespace {

struct BackEnd {
  const char* name;
  Isa fallback;
  Target target;
};

// Each of these has all that those before it have.
constexpr Target neon_target(Isa isa) {
  return {.isa = isa,
          .lanes = 4,
          .registers = 30,
          .estimate_bits = 14,
          .has_u8s8 = isa >= Isa::neon_i8mm,
          .has_bf16 = isa >= Isa::neon_bf16,
          .has_s8s8 = isa >= Isa::neon_dot,
          .has_short_u8s8 = false,
          .rounds_bf16_to_odd = true,
          .multiplies_lanes = true,
          .reserved_registers = 2};
}

// An x86 target's columns are: its Isa, lanes, registers, estimate's bits, u8s8, bf16, matrices,
// and whether those need permission.
constexpr std::array<BackEnd, 11> kBackEnds{{
    {"interpreter", Isa::interpreter, {}},
    {"avx2", Isa::interpreter, {Isa::avx2, 8, 16, 11}},
    {"avx2_vnni", Isa::avx2, {Isa::avx2_vnni, 8, 16, 11, true}},
    {"avx512", Isa::avx2_vnni, {Isa::avx512, 16, 32, 14}},
    {"avx512_vnni", Isa::avx512, {Isa::avx512_vnni, 16, 32, 14, true}},
    {"avx512_bf16", Isa::avx512_vnni, {Isa::avx512_bf16, 16, 32, 14, true, true}},
    {"amx", Isa::avx512_bf16, {Isa::amx, 16, 32, 14, true, true, true, true}},
    {"neon", Isa::interpreter, neon_target(Isa::neon)},
    {"neon_dot", Isa::neon, neon_target(Isa::neon_dot)},
    {"neon_i8mm", Isa::neon_dot, neon_target(Isa::neon_i8mm)},
    {"neon_bf16", Isa::neon_i8mm, neon_target(Isa::neon_bf16)},
}};

const BackEnd& back_end(Isa isa) { return kBackEnds.at(static_cast<size_t>(isa)); }

}  // namespace

const char* isa_name(Isa isa) { return back_end(isa).name; }

Isa parse_isa(std::string_view name) {
  const auto same_letter = [](unsigned char a, char b) { return std::tolower(a) == b; };
  for (const BackEnd& each : kBackEnds) {
    if (std::ranges::equal(name, std::string_view(each.name), same_letter)) return each.target.isa;
  }
  refuse("TILEFOLD_ISA is \"", name,
         "\", but it must be interpreter, avx2, avx2_vnni, avx512, avx512_vnni, avx512_bf16 or "
         "amx, or "
         "on Arm neon, neon_dot, neon_i8mm or neon_bf16");
}

Isa fallback_of(Isa isa) { return back_end(isa).fallback; }

Target Target::native(Isa isa) { return back_end(isa).target; }

Target Target::interpreted() const {
  Target target = *this;
  target.isa = Isa::interpreter;
  target.estimate_bits = Target{}.estimate_bits;
  target.matrices_need_permission = false;
  return target;
}

Target Target::narrowed_to(int64_t fewer_lanes) const {
  const Target narrow = native(Isa::avx2);  // Every back end with longer vectors includes it.
  if (fewer_lanes != narrow.lanes || lanes <= fewer_lanes) return *this;
  return isa == Isa::interpreter ? narrow.interpreted() : narrow;
}

Target Target::without_matrices() const {
  Target target = *this;
  if (has_matrices) target.isa = fallback_of(isa);
  target.has_matrices = target.matrices_need_permission = false;
  return target;
}

}  // namespace tilefold::impl
