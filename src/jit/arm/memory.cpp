// Emits addresses, and loads and stores of whole and partial vectors in every type.
#include <algorithm>
#include <bit>
#include <utility>

#include "jit/arm/emitter.hpp"

namespace tilefold::impl::jit::arm {

// Gives the instruction's address at this offset from its base, in a form that `fits`.
Emitter::Place Emitter::reach(int64_t offset, const std::function<bool(int64_t)>& fits) {
  const int base = now_->base == kNoValue ? kStackPointer : registers_.of(now_->base);
  if (fits(offset)) return {base, offset};
  for (size_t i = 0; i < anchors_.size(); ++i) {
    const int64_t rest = offset - anchors_[i].offset;
    if (anchors_[i].base == base && fits(rest)) return {kAnchors[i], rest};
  }
  // A multiple of a page takes one addition, not two.
  const int64_t rest = std::abs(offset) >= 4096 && fits(offset & 4095) ? offset & 4095 : 0;
  const size_t i = anchors_since_label_++ % anchors_.size();
  anchors_used_ = std::max(anchors_used_, i + 1);
  anchors_[i] = {base, offset - rest};
  add_offset(kAnchors[i], base, offset - rest);
  return {kAnchors[i], rest};
}

int Emitter::address_in_register(int64_t offset) {
  const Place place = reach(offset, [](int64_t rest) { return std::abs(rest) < 4096; });
  if (place.offset == 0) return place.base;
  add_offset(kScratch, place.base, place.offset);
  return kScratch;
}

void Emitter::transfer(const Transfer& transfer, int data, int64_t offset) {
  const Place place = reach(offset, [&](int64_t rest) { return transfer.takes(rest); });
  const Form& form = transfer.scaled.takes(place.offset) ? transfer.scaled : transfer.unscaled;
  if (!joins_last_line(form, data, place)) put(form, data, place.base, 0, place.offset);
}

// One instruction moves two vectors that follow each other in memory.
bool Emitter::joins_last_line(const Form& form, int data, Place place) {
  const bool loads = &form == &kLoad16.scaled;
  if ((!loads && &form != &kStore16.scaled) || here() == last_label_) return false;
  Line& last = lines_.back();
  if (last.form != &form || last.n != place.base || last.immediate + kVectorBytes != place.offset ||
      last.d == data || !kLoadPair.takes(last.immediate)) {
    return false;
  }
  last.form = loads ? &kLoadPair : &kStorePair;
  last.a = data;
  return true;
}

// The first piece is the largest, and its load clears the rest of the register.
void Emitter::transfer_bytes(bool loads, int data, int64_t count) {
  constexpr std::array kLoads{&kLoad1, &kLoad2, &kLoad4, &kLoad8, &kLoad16};
  constexpr std::array kStores{&kStore1, &kStore2, &kStore4, &kStore8, &kStore16};
  constexpr std::array kLaneLoads{&kLoadLane1, &kLoadLane2, &kLoadLane4};
  constexpr std::array kLaneStores{&kStoreLane1, &kStoreLane2, &kStoreLane4};
  if (count == 0 && loads) put(kMoviZero, data);
  for (int64_t done = 0; done < count;) {
    const int size = std::countr_zero(std::bit_floor(static_cast<uint64_t>(count - done)));
    if (done == 0) {
      transfer(*(loads ? kLoads : kStores)[size], data, now_->offset);
    } else {
      const int address = address_in_register(now_->offset + done);
      put(*(loads ? kLaneLoads : kLaneStores)[size], data, address, 0, done >> size);
    }
    done += int64_t{1} << size;
  }
}

void Emitter::emit_load() {
  const Type type = now_->type;
  const bool converts = now_->op == Op::load_value;
  const int to = result();
  transfer_bytes(true, to, now_->immediate * size_of(type));
  if (size_of(type) == 1) put(type == Type::s8 ? kSxtlBytes : kUxtlBytes, to, to);
  if (size_of(type) < 4 && is_integer(type)) put(kSxtl, to, to);
  if (type == Type::bf16) put(converts ? kShll : kUxtl, to, to);
  if (type == Type::f16) put(converts ? kFcvtl : kUxtl, to, to);
  if (converts && is_integer(type)) put(kScvtf, to, to);
}

void Emitter::emit_store() {
  const Type type = now_->type;
  const bool converts = now_->op == Op::store_value;
  const int source = in_register(now_->sources[0]);
  int value = source;
  const auto narrow = [&](const Form& form) {
    const int from = std::exchange(value, value == source ? temporary() : value);
    put(form, value, from);
  };
  if (converts && is_integer(type)) value = rounded_to_integers(value);
  if (converts && type == Type::f16) {
    narrow(kFcvtn);
  } else if (converts && type == Type::bf16) {
    if (!target_.has_bf16) value = rounded_to_bf16(value);
    narrow(target_.has_bf16 ? kBfcvtn : kShrn);
  } else {
    const bool saturates = converts && type == Type::u8;
    if (size_of(type) < 4) narrow(saturates ? kUqxtn : kXtn);
    if (size_of(type) < 2) narrow(saturates ? kUqxtnBytes : kXtnBytes);
  }
  transfer_bytes(false, value, now_->immediate * size_of(type));
}

// It adds just under half a unit, and one more if the result is odd. A NaN is only made quiet.
int Emitter::rounded_to_bf16(int value) {
  const int almost_half = splat(0x7fff);
  const int quiet = splat(0x00400000);
  const int rounded = temporary();
  const int mask = temporary();
  put(kShl, rounded, value, 0, 15);
  put(kUshr, rounded, rounded, 0, 31);
  put(kAdd, rounded, rounded, almost_half);
  put(kFcmeq, mask, value, value);
  put(kAnd, rounded, rounded, mask);
  put(kAdd, rounded, rounded, value);
  put(kBic, mask, quiet, mask);
  put(kOrr, rounded, rounded, mask);
  return rounded;
}

// The conversion makes 0 of NaN, which is right only for u8.
int Emitter::rounded_to_integers(int value) {
  const Type type = now_->type;
  if (type == Type::u8) {
    const int whole = temporary();
    put(kFcvtnu, whole, value);
    return whole;
  }
  const int highest = splat(std::bit_cast<uint32_t>(highest_of(type)));
  const int lowest = splat(std::bit_cast<uint32_t>(static_cast<float>(values_of(type).begin)));
  const int whole = temporary();
  put(kFmin, whole, value, highest);  // It makes a NaN quiet, as the next needs.
  put(kFmaxnm, whole, whole, lowest);
  put(kFcvtns, whole, whole);
  return whole;
}

}  // namespace tilefold::impl::jit::arm
