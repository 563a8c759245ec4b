// The AArch64 instructions that the back end uses. Each is one 32-bit word with its registers in
// fixed places, so a table is all the encoder that it needs. The tests have LLVM assemble each
// form's text, and compare.
#pragma once

#include <cstdint>
#include <optional>

namespace tilefold::impl::jit::arm {

// Gives the bits that hold an immediate, if it fits.
using Field = std::optional<uint32_t> (*)(int64_t);

// It holds a multiple of kUnit in kBits bits, from bit kFirst on.
template <int kFirst, int kBits, int kUnit = 1, bool kSigned = false>
std::optional<uint32_t> field(int64_t value) {
  constexpr int64_t kCount = int64_t{1} << kBits;
  constexpr int64_t kLowest = kSigned ? -kCount / 2 : 0;
  const int64_t units = value / kUnit;
  if (value % kUnit != 0 || units < kLowest || units >= kLowest + kCount) return std::nullopt;
  return static_cast<uint32_t>(units & (kCount - 1)) << kFirst;
}

inline std::optional<uint32_t> no_field(int64_t /*value*/) { return 0; }
inline std::optional<uint32_t> right_shift(int64_t bits) { return field<16, 5>(32 - bits); }

// The index of a factor's element is scattered over the word.
inline std::optional<uint32_t> half_lane(int64_t lane) {
  if (lane < 0 || lane >= 8) return std::nullopt;
  return static_cast<uint32_t>((lane & 3) << 20 | lane / 4 << 11);
}
inline std::optional<uint32_t> word_lane(int64_t lane) { return half_lane(2 * lane); }

template <int kBytes>
std::optional<uint32_t> moved_lane(int64_t lane) {
  if (lane < 0 || lane * kBytes >= 16) return std::nullopt;
  return static_cast<uint32_t>(lane * kBytes % 8 << 10 | lane * kBytes / 8 << 30);
}

// In the text, %d, %n, %m and %a are the registers' numbers, and %i is the immediate. %D and %N
// are integer registers or the stack pointer.
struct Form {
  const char* text;
  uint32_t bits;
  Field immediate = no_field;

  bool takes(int64_t value) const { return immediate(value).has_value(); }
};

// One instruction.
struct Line {
  const Form* form;
  int d = 0;
  int n = 0;
  int m = 0;
  int64_t immediate = 0;
  int a = 0;

  // There is none if the immediate does not fit.
  std::optional<uint32_t> word() const {
    const std::optional<uint32_t> bits = form->immediate(immediate);
    if (!bits) return std::nullopt;
    return form->bits | *bits | d | n << 5 | a << 10 | m << 16;
  }
};

constexpr int kFramePointer = 29;
constexpr int kLinkRegister = 30;
constexpr int kStackPointer = 31;

// A load or a store, with a long offset in elements or a short one in bytes.
struct Transfer {
  Form scaled;
  Form unscaled;

  bool takes(int64_t offset) const { return scaled.takes(offset) || unscaled.takes(offset); }
};

// clang-format off
inline constexpr Field kShort = field<12, 9, 1, true>;
inline constexpr Field kNear = field<5, 19, 4, true>;

// Integers and control.
inline constexpr Form
    kAddImmediate{"add %D, %N, #%i", 0x91000000, field<10, 12>},
    kSubImmediate{"sub %D, %N, #%i", 0xd1000000, field<10, 12>},
    kAddPages{"add %D, %N, #%i, lsl #12", 0x91400000, field<10, 12>},
    kSubPages{"sub %D, %N, #%i, lsl #12", 0xd1400000, field<10, 12>},
    kAddExtended{"add %D, %N, x%m, uxtx", 0x8b206000},
    kAddShifted{"add x%d, x%n, x%m, lsl #%i", 0x8b000000, field<10, 6>},
    kOrShifted{"orr x%d, x%n, x%m, lsl #%i", 0xaa000000, field<10, 6>},
    kShifted{"orr x%d, xzr, x%m, lsl #%i", 0xaa0003e0, field<10, 6>},
    kMultiply{"mul x%d, x%n, x%m", 0x9b007c00},
    kMultiplyAdd{"madd x%d, x%n, x%m, x%a", 0x9b000000},
    kReverseBits{"rbit x%d, x%n", 0xdac00000},
    kLeadingZeros{"clz x%d, x%n", 0xdac01000},
    kAlignToLine{"and %D, x%n, #-64", 0x927ae400},
    kAddressOf{"adr x%d, #%i", 0x10000000, kNear},
    kSet{"movz x%d, #%i", 0xd2800000, field<5, 16>},
    kSetInverted{"movn x%d, #%i", 0x92800000, field<5, 16>},
    kInsert16{"movk x%d, #%i, lsl #16", 0xf2a00000, field<5, 16>},
    kInsert32{"movk x%d, #%i, lsl #32", 0xf2c00000, field<5, 16>},
    kInsert48{"movk x%d, #%i, lsl #48", 0xf2e00000, field<5, 16>},
    kCountDown{"subs x%d, x%n, #1", 0xf1000400},
    kAndTesting{"ands x%d, x%n, x%m", 0xea000000},
    kCompareToZero{"cmp x%n, #0", 0xf100001f},
    kBranch{"b #%i", 0x14000000, field<0, 26, 4, true>},
    kBranchIfEqual{"b.eq #%i", 0x54000000, kNear},
    kBranchIfLess{"b.lt #%i", 0x5400000b, kNear},
    kBranchIfUnequal{"b.ne #%i", 0x54000001, kNear},
    kBranchIfNotLess{"b.ge #%i", 0x5400000a, kNear},
    kBranchIfZero{"cbz x%d, #%i", 0xb4000000, kNear},
    kBranchIfNotZero{"cbnz x%d, #%i", 0xb5000000, kNear},
    kReturn{"ret", 0xd65f03c0},
    kPushIntegers{"stp x%d, x%a, [sp, #-16]!", 0xa9bf03e0},
    kPopIntegers{"ldp x%d, x%a, [sp], #16", 0xa8c103e0},
    kPushHalves{"stp d%d, d%a, [sp, #-16]!", 0x6dbf03e0},
    kPopHalves{"ldp d%d, d%a, [sp], #16", 0x6cc103e0},
    kTouchStack{"str xzr, [sp]", 0xf90003ff};

// Memory.
inline constexpr Transfer
    kLoadInteger{{"ldr x%d, [%N, #%i]", 0xf9400000, field<10, 12, 8>}, {"ldur x%d, [%N, #%i]", 0xf8400000, kShort}},
    kStoreInteger{{"str x%d, [%N, #%i]", 0xf9000000, field<10, 12, 8>}, {"stur x%d, [%N, #%i]", 0xf8000000, kShort}},
    kPrefetch{{"prfm #%d, [%N, #%i]", 0xf9800000, field<10, 12, 8>}, {"prfum #%d, [%N, #%i]", 0xf8800000, kShort}},
    kLoad1{{"ldr b%d, [%N, #%i]", 0x3d400000, field<10, 12, 1>}, {"ldur b%d, [%N, #%i]", 0x3c400000, kShort}},
    kLoad2{{"ldr h%d, [%N, #%i]", 0x7d400000, field<10, 12, 2>}, {"ldur h%d, [%N, #%i]", 0x7c400000, kShort}},
    kLoad4{{"ldr s%d, [%N, #%i]", 0xbd400000, field<10, 12, 4>}, {"ldur s%d, [%N, #%i]", 0xbc400000, kShort}},
    kLoad8{{"ldr d%d, [%N, #%i]", 0xfd400000, field<10, 12, 8>}, {"ldur d%d, [%N, #%i]", 0xfc400000, kShort}},
    kLoad16{{"ldr q%d, [%N, #%i]", 0x3dc00000, field<10, 12, 16>}, {"ldur q%d, [%N, #%i]", 0x3cc00000, kShort}},
    kStore1{{"str b%d, [%N, #%i]", 0x3d000000, field<10, 12, 1>}, {"stur b%d, [%N, #%i]", 0x3c000000, kShort}},
    kStore2{{"str h%d, [%N, #%i]", 0x7d000000, field<10, 12, 2>}, {"stur h%d, [%N, #%i]", 0x7c000000, kShort}},
    kStore4{{"str s%d, [%N, #%i]", 0xbd000000, field<10, 12, 4>}, {"stur s%d, [%N, #%i]", 0xbc000000, kShort}},
    kStore8{{"str d%d, [%N, #%i]", 0xfd000000, field<10, 12, 8>}, {"stur d%d, [%N, #%i]", 0xfc000000, kShort}},
    kStore16{{"str q%d, [%N, #%i]", 0x3d800000, field<10, 12, 16>}, {"stur q%d, [%N, #%i]", 0x3c800000, kShort}};
inline constexpr Form
    kLoadPair{"ldp q%d, q%a, [%N, #%i]", 0xad400000, field<15, 7, 16, true>},
    kStorePair{"stp q%d, q%a, [%N, #%i]", 0xad000000, field<15, 7, 16, true>},
    kLoadToAllLanes{"ld1r {v%d.4s}, [%N]", 0x4d40c800},
    kLoadLane1{"ld1 {v%d.b}[%i], [%N]", 0x0d400000, moved_lane<1>},
    kLoadLane2{"ld1 {v%d.h}[%i], [%N]", 0x0d404000, moved_lane<2>},
    kLoadLane4{"ld1 {v%d.s}[%i], [%N]", 0x0d408000, moved_lane<4>},
    kStoreLane1{"st1 {v%d.b}[%i], [%N]", 0x0d000000, moved_lane<1>},
    kStoreLane2{"st1 {v%d.h}[%i], [%N]", 0x0d004000, moved_lane<2>},
    kStoreLane4{"st1 {v%d.s}[%i], [%N]", 0x0d008000, moved_lane<4>};

// Vectors. These have their mnemonics as names.
inline constexpr Form
    kFadd{"fadd v%d.4s, v%n.4s, v%m.4s", 0x4e20d400},
    kFsub{"fsub v%d.4s, v%n.4s, v%m.4s", 0x4ea0d400},
    kFmul{"fmul v%d.4s, v%n.4s, v%m.4s", 0x6e20dc00},
    kFdiv{"fdiv v%d.4s, v%n.4s, v%m.4s", 0x6e20fc00},
    kFmax{"fmax v%d.4s, v%n.4s, v%m.4s", 0x4e20f400},
    kFmin{"fmin v%d.4s, v%n.4s, v%m.4s", 0x4ea0f400},
    kFmaxnm{"fmaxnm v%d.4s, v%n.4s, v%m.4s", 0x4e20c400},
    kFminnm{"fminnm v%d.4s, v%n.4s, v%m.4s", 0x4ea0c400},
    kFmla{"fmla v%d.4s, v%n.4s, v%m.4s", 0x4e20cc00},
    kFmls{"fmls v%d.4s, v%n.4s, v%m.4s", 0x4ea0cc00},
    kFsqrt{"fsqrt v%d.4s, v%n.4s", 0x6ea1f800},
    kFrsqrte{"frsqrte v%d.4s, v%n.4s", 0x6ea1d800},
    kFrsqrts{"frsqrts v%d.4s, v%n.4s, v%m.4s", 0x4ea0fc00},
    kFcmgt{"fcmgt v%d.4s, v%n.4s, v%m.4s", 0x6ea0e400},
    kFcmeq{"fcmeq v%d.4s, v%n.4s, v%m.4s", 0x4e20e400},
    kFcmeqZero{"fcmeq v%d.4s, v%n.4s, #0.0", 0x4ea0d800},
    kCmeq{"cmeq v%d.4s, v%n.4s, v%m.4s", 0x6ea08c00},
    kAnd{"and v%d.16b, v%n.16b, v%m.16b", 0x4e201c00},
    kBic{"bic v%d.16b, v%n.16b, v%m.16b", 0x4e601c00},
    kOrr{"orr v%d.16b, v%n.16b, v%m.16b", 0x4ea01c00},
    kOrn{"orn v%d.16b, v%n.16b, v%m.16b", 0x4ee01c00},
    kEor{"eor v%d.16b, v%n.16b, v%m.16b", 0x6e201c00},
    kBsl{"bsl v%d.16b, v%n.16b, v%m.16b", 0x6e601c00},
    kBit{"bit v%d.16b, v%n.16b, v%m.16b", 0x6ea01c00},
    kAdd{"add v%d.4s, v%n.4s, v%m.4s", 0x4ea08400},
    kSub{"sub v%d.4s, v%n.4s, v%m.4s", 0x6ea08400},
    kMul{"mul v%d.4s, v%n.4s, v%m.4s", 0x4ea09c00},
    kSmax{"smax v%d.4s, v%n.4s, v%m.4s", 0x4ea06400},
    kSmaxBytes{"smax v%d.16b, v%n.16b, v%m.16b", 0x4e206400},
    kUmaxBytes{"umax v%d.16b, v%n.16b, v%m.16b", 0x6e206400},
    kShl{"shl v%d.4s, v%n.4s, #%i", 0x4f205400, field<16, 5>},
    kSshr{"sshr v%d.4s, v%n.4s, #%i", 0x4f200400, right_shift},
    kUshr{"ushr v%d.4s, v%n.4s, #%i", 0x6f200400, right_shift},
    kMoviZero{"movi v%d.2d, #0", 0x6f00e400},
    kAddv{"addv s%d, v%n.4s", 0x4eb1b800},
    kUmaxv{"umaxv s%d, v%n.4s", 0x6eb0a800},
    kFmovToInteger{"fmov w%d, s%n", 0x1e260000};

// Shuffles.
inline constexpr Form
    kTbl{"tbl v%d.16b, {v%n.16b}, v%m.16b", 0x4e000000},
    kTbx{"tbx v%d.16b, {v%n.16b}, v%m.16b", 0x4e001000},
    kExt{"ext v%d.16b, v%n.16b, v%m.16b, #%i", 0x6e000000, field<11, 4>},
    kDup{"dup v%d.4s, v%n.s[%i]", 0x4e040400, field<19, 2>},
    kRev64{"rev64 v%d.4s, v%n.4s", 0x4ea00800},
    kUzp1{"uzp1 v%d.4s, v%n.4s, v%m.4s", 0x4e801800},
    kUzp2{"uzp2 v%d.4s, v%n.4s, v%m.4s", 0x4e805800},
    kTrn1{"trn1 v%d.4s, v%n.4s, v%m.4s", 0x4e802800},
    kTrn2{"trn2 v%d.4s, v%n.4s, v%m.4s", 0x4e806800},
    kZip1{"zip1 v%d.4s, v%n.4s, v%m.4s", 0x4e803800},
    kZip2{"zip2 v%d.4s, v%n.4s, v%m.4s", 0x4e807800},
    kZip1Pairs{"zip1 v%d.2d, v%n.2d, v%m.2d", 0x4ec03800},
    kZip2Pairs{"zip2 v%d.2d, v%n.2d, v%m.2d", 0x4ec07800},
    kRev32Halves{"rev32 v%d.8h, v%n.8h", 0x6e600800},
    kUzp1Halves{"uzp1 v%d.8h, v%n.8h, v%m.8h", 0x4e401800};

// Conversions.
inline constexpr Form
    kScvtf{"scvtf v%d.4s, v%n.4s", 0x4e21d800},
    kFcvtns{"fcvtns v%d.4s, v%n.4s", 0x4e21a800},
    kFcvtnu{"fcvtnu v%d.4s, v%n.4s", 0x6e21a800},
    kFcvtl{"fcvtl v%d.4s, v%n.4h", 0x0e217800},
    kFcvtn{"fcvtn v%d.4h, v%n.4s", 0x0e216800},
    kBfcvtn{"bfcvtn v%d.4h, v%n.4s", 0x0ea16800},
    kSxtlBytes{"sxtl v%d.8h, v%n.8b", 0x0f08a400},
    kUxtlBytes{"uxtl v%d.8h, v%n.8b", 0x2f08a400},
    kSxtl{"sxtl v%d.4s, v%n.4h", 0x0f10a400},
    kUxtl{"uxtl v%d.4s, v%n.4h", 0x2f10a400},
    kShll{"shll v%d.4s, v%n.4h, #16", 0x2e613800},
    kShrn{"shrn v%d.4h, v%n.4s, #16", 0x0f108400},
    kXtn{"xtn v%d.4h, v%n.4s", 0x0e612800},
    kXtnBytes{"xtn v%d.8b, v%n.8h", 0x0e212800},
    kUqxtn{"uqxtn v%d.4h, v%n.4s", 0x2e614800},
    kUqxtnBytes{"uqxtn v%d.8b, v%n.8h", 0x2e214800};

// Products.
inline constexpr Form
    kFmlaLane{"fmla v%d.4s, v%n.4s, v%m.s[%i]", 0x4f801000, word_lane},
    kSdot{"sdot v%d.4s, v%n.16b, v%m.16b", 0x4e809400},
    kSdotLane{"sdot v%d.4s, v%n.16b, v%m.4b[%i]", 0x4f80e000, word_lane},
    kUsdot{"usdot v%d.4s, v%n.16b, v%m.16b", 0x4e809c00},
    kSudotLane{"sudot v%d.4s, v%n.16b, v%m.4b[%i]", 0x4f00f000, word_lane},
    kBfdot{"bfdot v%d.4s, v%n.8h, v%m.8h", 0x6e40fc00},
    kBfdotLane{"bfdot v%d.4s, v%n.8h, v%m.2h[%i]", 0x4f40f000, word_lane},
    kSmull{"smull v%d.4s, v%n.4h, v%m.4h", 0x0e60c000},
    kSmull2{"smull2 v%d.4s, v%n.8h, v%m.8h", 0x4e60c000},
    kAddp{"addp v%d.4s, v%n.4s, v%m.4s", 0x4ea0bc00},
    kSmlalLane{"smlal v%d.4s, v%n.4h, v%m.h[%i]", 0x0f402000, half_lane},
    kSmlal2Lane{"smlal2 v%d.4s, v%n.8h, v%m.h[%i]", 0x4f402000, half_lane};
// clang-format on

}  // namespace tilefold::impl::jit::arm
