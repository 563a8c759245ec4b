// Emits the operations that add a product to a sum: FMAs, and the dot products of narrow types.
#include "jit/arm/emitter.hpp"

namespace tilefold::impl::jit::arm {

// Each instruction overwrites its sum.
void Emitter::emit_product() {
  const Source& a = now_->sources[0];
  const Source& b = now_->sources[1];
  const Source& c = now_->sources[2];
  const int sum = result({c});
  move(sum, c);
  if (a.is_lane() && now_->op != Op::fnma) {
    return emit_lane_product(sum, vector(registers_.of(a.id)), a.lane, b);
  }
  const int n = in_register(a);
  const int m = in_register(b);
  switch (now_->op) {
    case Op::fma: return put(kFmla, sum, n, m);
    case Op::fnma: return put(kFmls, sum, n, m);
    case Op::dot_u8s8: return put(kUsdot, sum, n, m);
    case Op::dot_s8s8: return put(kSdot, sum, n, m);
    case Op::dot_s16: return emit_pair_product(sum, n, m);
    default: return put(kBfdot, sum, n, m);
  }
}

void Emitter::emit_lane_product(int sum, int factor, int lane, const Source& other) {
  const int n = in_register(other);
  switch (now_->op) {
    case Op::fma: return put(kFmlaLane, sum, n, factor, lane);
    case Op::dot_u8s8: return put(kSudotLane, sum, n, factor, lane);
    case Op::dot_s8s8: return put(kSdotLane, sum, n, factor, lane);
    case Op::dot_bf16_to_odd: return put(kBfdotLane, sum, n, factor, lane);
    default: break;
  }
  constexpr int kRegistersWithHalfLanes = 16;
  const int low = factor < kRegistersWithHalfLanes
                      ? factor
                      : reused({Leftover::Kind::copy, now_->sources[0].id},
                               [&](int to) { put(kOrr, to, factor, factor); });
  if (low >= kRegistersWithHalfLanes || !other.is_value())
    return emit_pair_product(sum, in_register(now_->sources[0]), n);
  // The first halves of the pairs go before the second ones, once for all the rows of a tile.
  const int dealt = reused({Leftover::Kind::dealt_halves, other.id}, [&](int to) {
    put(kRev32Halves, to, n);
    put(kUzp1Halves, to, n, to);
  });
  put(kSmlalLane, sum, dealt, low, int64_t{2} * lane);
  put(kSmlal2Lane, sum, dealt, low, int64_t{2} * lane + 1);
}

void Emitter::emit_pair_product(int sum, int a, int b) {
  const int low = temporary();
  const int high = temporary();
  put(kSmull, low, a, b);
  put(kSmull2, high, a, b);
  put(kAddp, low, low, high);
  put(kAdd, sum, sum, low);
}

}  // namespace tilefold::impl::jit::arm
