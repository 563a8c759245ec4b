// Emits a kernel's frame, its integer operations and its control flow.
#include "jit/arm/emitter.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

#include "base/arithmetic.hpp"

namespace tilefold::impl::jit::arm {
namespace {

constexpr int64_t kWordBytes = sizeof(uint32_t);

// A conditional branch reaches over so many instructions.
constexpr int64_t kNearLines = (1 << 18) - 1;

}  // namespace

Emitter::Emitter(const Program& program, const Target& target, bool jumps_far)
    : program_(program),
      target_(target),
      jumps_far_(jumps_far),
      registers_(program, kIntegers, ~0U, 0) {}

Listing Emitter::emit() {
  for (const Instruction& instruction : program_.instructions) {
    now_ = &instruction;
    if (!emit_integer() && !emit_control()) emit_vector();
    if (instruction.result != kNoValue) forget_value(instruction.result);
    registers_.next();
  }
  add_frame();
  return {std::move(lines_), std::move(constants_)};
}

void Emitter::put(const Form& form, int d, int n, int m, int64_t immediate, int a) {
  lines_.push_back({&form, d, n, m, immediate, a});
}

// It comes last, so that it saves only the registers that the body has used.
void Emitter::add_frame() {
  const std::vector<Line> body = std::exchange(lines_, {});
  put(kPushIntegers, kFramePointer, 0, 0, 0, kLinkRegister);
  put(kAddImmediate, kFramePointer, kStackPointer);
  if (!constants_.empty()) {
    put(kAddressOf, kConstants, 0, 0, -here() * kWordBytes - std::ssize(constants_) * kVectorBytes);
  }
  const int64_t first_saved = here();
  for (size_t i = 1; i < anchors_used_; i += 2) {
    put(kPushIntegers, kAnchors[i], 0, 0, 0, kAnchors[i + 1]);
  }
  for (int v = 8; v < 16; v += 2) {
    if ((vectors_used_ >> v & 3) != 0) put(kPushHalves, v, 0, 0, 0, v + 1);
  }
  std::vector<Line> saved(lines_.begin() + first_saved, lines_.end());
  // The stack grows by less than a page at a time, so that a full stack meets its guard page.
  constexpr int64_t kStackStep = 4096 - kLineBytes;
  for (int64_t left = program_.local_bytes; left > 0; left -= kStackStep) {
    put(kSubImmediate, kScratch, kStackPointer, 0, std::min(left, kStackStep));
    put(kAlignToLine, kStackPointer, kScratch);
    put(kTouchStack);
  }
  lines_.insert(lines_.end(), body.begin(), body.end());
  if (program_.local_bytes > 0) {
    put(kSubImmediate, kStackPointer, kFramePointer, 0, 16 * std::ssize(saved));
  }
  std::ranges::reverse(saved);
  for (const Line& push : saved) {
    put(push.form == &kPushHalves ? kPopHalves : kPopIntegers, push.d, 0, 0, 0, push.a);
  }
  put(kPopIntegers, kFramePointer, 0, 0, 0, kLinkRegister);
  put(kReturn);
}

int Emitter::integer_result(std::initializer_list<Source> reusable) {
  const int to = registers_.result(Bank::integer, reusable);
  const bool advances = now_->op == Op::int_offset && to == integer(0);
  for (Place& anchor : anchors_) {
    if (anchor.base != to) continue;
    anchor = advances ? Place{to, anchor.offset - now_->immediate} : Place{};
  }
  return to;
}

void Emitter::set(int to, int64_t value) {
  constexpr int64_t kQuarter = 0xffff;
  const int64_t filling = value < 0 ? kQuarter : 0;
  put(value < 0 ? kSetInverted : kSet, to, 0, 0, (value & kQuarter) ^ filling);
  for (const Form* insert : {&kInsert16, &kInsert32, &kInsert48}) {
    value >>= 16;
    if ((value & kQuarter) != filling) put(*insert, to, 0, 0, value & kQuarter);
  }
}

void Emitter::add_offset(int to, int from, int64_t offset) {
  constexpr int64_t kPage = 1 << 12;
  if (offset <= -kPage * kPage || offset >= kPage * kPage) {
    set(kLargeNumber, offset);
    return put(kAddExtended, to, from, kLargeNumber);
  }
  const int64_t size = std::abs(offset);
  if (size >= kPage) {
    put(offset < 0 ? kSubPages : kAddPages, to, std::exchange(from, to), 0, size / kPage);
  }
  if (size % kPage != 0 || from != to) {
    put(offset < 0 ? kSubImmediate : kAddImmediate, to, from, 0, size % kPage);
  }
}

bool Emitter::emit_integer() {
  const int64_t n = now_->immediate;
  const Source& a = now_->sources[0];
  switch (now_->op) {
    case Op::int_set: set(integer_result(), n); break;
    case Op::int_offset: add_offset(integer_result({a}), integer(0), n); break;
    case Op::int_add: put(kAddShifted, integer_result({a}), integer(0), integer(1)); break;
    case Op::int_scale: emit_index({}, integer(0)); break;
    case Op::int_index: emit_index(integer(0), integer(1)); break;
    case Op::int_load: transfer(kLoadInteger, integer_result(), now_->offset); break;
    case Op::int_store: transfer(kStoreInteger, integer(0), now_->offset); break;
    case Op::int_local: add_offset(integer_result(), kStackPointer, n); break;
    case Op::lowest_bit:
      put(kReverseBits, kScratch, integer(0));
      put(kLeadingZeros, integer_result({a}), kScratch);
      break;
    default: return false;
  }
  return true;
}

void Emitter::emit_index(std::optional<int> base, int index) {
  const auto factor = static_cast<uint64_t>(now_->immediate);
  const int to = integer_result({now_->sources[0]});
  if (std::has_single_bit(factor)) {
    return put(base ? kAddShifted : kShifted, to, base.value_or(0), index,
               std::countr_zero(factor));
  }
  set(kLargeNumber, now_->immediate);
  put(base ? kMultiplyAdd : kMultiply, to, index, kLargeNumber, 0, base.value_or(0));
}

// Control may come here from elsewhere, with other things in the spare registers.
void Emitter::label() {
  last_label_ = here();
  anchors_ = {};
  anchors_since_label_ = 0;
  leftovers_ = {};
}

void Emitter::land(int64_t branch) {
  lines_[branch].immediate = (here() - branch) * kWordBytes;
  label();
}

bool Emitter::emit_control() {
  const auto branch = [this](const Form& form, const Form& opposite, int tested = 0) {
    if (jumps_far_) put(opposite, tested, 0, 0, 2 * kWordBytes);
    jumps_far_ ? put(kBranch) : put(form, tested);
  };
  const auto open = [&](const Form& form, const Form& opposite, int tested = 0) {
    branch(form, opposite, tested);
    brackets_.push_back({here() - 1, here()});
  };
  switch (now_->op) {
    case Op::loop:
      open(kBranchIfZero, kBranchIfNotZero, integer(0));
      label();
      break;
    case Op::end_loop:
    case Op::end_bit_loop:
      if (now_->op == Op::end_loop) {
        put(kCountDown, integer(0), integer(0));
      } else {
        put(kSubImmediate, kScratch, integer(0), 0, 1);
        put(kAndTesting, integer(0), integer(0), kScratch);
      }
      branch(kBranchIfUnequal, kBranchIfEqual);
      lines_.back().immediate = (brackets_.back().start - (here() - 1)) * kWordBytes;
      [[fallthrough]];
    case Op::end_if:
      land(brackets_.back().branch);
      brackets_.pop_back();
      break;
    case Op::if_zero: open(kBranchIfNotZero, kBranchIfZero, integer(0)); break;
    case Op::if_negative:
      put(kCompareToZero, 0, integer(0));
      open(kBranchIfNotLess, kBranchIfLess);
      break;
    case Op::otherwise:
      if (now_[1].op == Op::end_if) break;
      put(kBranch);
      land(std::exchange(brackets_.back().branch, here() - 1));
      break;
    default: return false;
  }
  return true;
}

Listing translate(const Program& program, const Target& target) {
  const Listing listing = Emitter(program, target, false).emit();
  return std::ssize(listing.lines) <= kNearLines ? listing : Emitter(program, target, true).emit();
}

Assembly encode(const Listing& listing) {
  std::vector<uint32_t> words;
  for (const Constant& constant : listing.constants) {
    words.insert(words.end(), constant.begin(), constant.end());
  }
  for (const Line& line : listing.lines) {
    const std::optional<uint32_t> word = line.word();
    if (!word) throw std::logic_error("a NEON instruction has no room for its immediate");
    words.push_back(*word);
  }
  const auto* const bytes = reinterpret_cast<const uint8_t*>(words.data());
  return {{bytes, bytes + words.size() * kWordBytes}, listing.constants.size() * sizeof(Constant)};
}

}  // namespace tilefold::impl::jit::arm
