// Brings an instruction's vectors into registers.
#include <algorithm>
#include <bit>

#include "jit/arm/emitter.hpp"

namespace tilefold::impl::jit::arm {

// The allocator counts down from v31. A tile's sums come first, which leaves the low registers to
// its factors: only those can give a product a lane of 16 bits.
int Emitter::vector(int index) {
  vectors_used_ |= 1U << (kVectors - 1 - index);
  return kVectors - 1 - index;
}

int Emitter::result(std::initializer_list<Source> reusable) {
  const int index = registers_.result(Bank::vector, reusable);
  leftovers_[index] = {};
  return vector(index);
}

int Emitter::temporary() {
  const int index = registers_.temporary(Bank::vector);
  leftovers_[index] = {};
  return vector(index);
}

// Gives a register, to be only read, that holds what is wanted. If none does, `make` fills one.
// That is one of the allocator's last choices, so that it is likely to last.
int Emitter::reused(Leftover wanted, const std::function<void(int)>& make) {
  int index = static_cast<int>(std::ranges::find(leftovers_, wanted) - leftovers_.begin());
  const bool is_new = index == kVectors;
  if (is_new) {
    const auto age = [&](int i) { return leftovers_[i] == Leftover{} ? -1 : last_reused_[i]; };
    for (int i = kVectors - 1; i >= 0; --i) {
      if (registers_.is_free(Bank::vector, i) && (index == kVectors || age(i) < age(index))) {
        index = i;
      }
    }
  }
  registers_.borrow(Bank::vector, index);
  if (is_new) make(vector(index));
  leftovers_[index] = wanted;
  last_reused_[index] = here();
  return vector(index);
}

void Emitter::forget_value(int value) {
  for (Leftover& leftover : leftovers_) {
    if (leftover.kind != Leftover::Kind::constant && leftover.id == value) leftover = {};
  }
}

Constant Emitter::constant_of(const Source& source) const {
  const Lanes& lanes = program_.constants[source.id];
  return {lanes[0], lanes[1], lanes[2], lanes[3]};
}

int64_t Emitter::intern(const Constant& constant) {
  const int64_t index = std::ranges::find(constants_, constant) - constants_.begin();
  if (index == std::ssize(constants_)) constants_.push_back(constant);
  return index;
}

void Emitter::load_constant(int to, const Constant& constant) {
  if (constant == Constant{}) return put(kMoviZero, to);
  const int64_t offset = intern(constant) * kVectorBytes;
  if (kLoad16.scaled.takes(offset)) return put(kLoad16.scaled, to, kConstants, 0, offset);
  add_offset(kScratch, kConstants, offset);
  put(kLoad16.scaled, to, kScratch);
}

int Emitter::constant(const Constant& constant) {
  return reused({Leftover::Kind::constant, intern(constant)},
                [&](int to) { load_constant(to, constant); });
}

void Emitter::move(int to, const Source& from) {
  switch (from.kind) {
    case Source::Kind::constant: return load_constant(to, constant_of(from));
    case Source::Kind::memory: return transfer(kLoad16, to, now_->offset);
    case Source::Kind::broadcast:
      return put(kLoadToAllLanes, to, address_in_register(now_->offset));
    default:
      const int value = vector(registers_.of(from.id));
      if (from.is_lane()) return put(kDup, to, value, 0, from.lane);
      if (value != to) put(kOrr, to, value, value);
  }
}

int Emitter::in_register(const Source& source) {
  if (source.is_value() && !source.is_lane()) return vector(registers_.of(source.id));
  if (source.kind == Source::Kind::constant) return constant(constant_of(source));
  const int loaded = temporary();
  move(loaded, source);
  return loaded;
}

}  // namespace tilefold::impl::jit::arm
