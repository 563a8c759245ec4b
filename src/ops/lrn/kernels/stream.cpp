#include "ops/lrn/kernels/stream.hpp"

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "base/arithmetic.hpp"

namespace tilefold::impl {
namespace {

using jit::Builder;
using jit::Vec;

// A delay line holds the latest few vectors of a sequence in registers. It is a ring: the values
// stay where they are, and the registers' roles rotate.
class DelayLine {
 public:
  DelayLine(Builder& k, int64_t depth) : k_(k), slots_(depth) {
    for (Vec& slot : slots_) slot = k.variable(0.F);
  }

  Vec operator[](int64_t index) const { return slots_[slot_of(index)]; }

  int64_t slot_of(int64_t index) const {
    return ((index - origin_) % std::ssize(slots_) + std::ssize(slots_)) % std::ssize(slots_);
  }

  // Ends the body of a generated loop, by moving the values to the registers in which the next turn
  // expects them. The body began with its current vector in `slot`, and has advanced to vector
  // `index`. After the whole loop, the current vector is `last`.
  void close_loop(int64_t slot, int64_t index, int64_t last) {
    const int64_t depth = std::ssize(slots_);
    const int64_t shift = slot_of(index - slot);
    for (int64_t first = 0; shift != 0 && first < std::gcd(shift, depth); ++first) {
      const Vec saved = k_.variable(slots_[first]);
      int64_t to = first;
      for (; (to + shift) % depth != first; to = (to + shift) % depth) {
        k_.assign(slots_[to], slots_[(to + shift) % depth]);
      }
      k_.assign(slots_[to], saved);
    }
    origin_ = last - slot;
  }

 private:
  Builder& k_;
  std::vector<Vec> slots_;
  int64_t origin_ = 0;
};

// Calls `use` with the vector that starts at each lane in `starts`, of a followed by b. A quad is
// four lanes. With two quads to a vector, one shuffle across quads serves all the starts, and the
// other shuffles stay within quads.
void slide(Builder& k, Vec a, Vec b, Range starts, const std::function<void(Vec)>& use) {
  const auto within = [&](int group, Vec low, Vec high, int64_t start) {
    jit::Lanes pattern{};
    for (int i = 0; i < k.lanes(); ++i) {
      const int64_t from = i % group + start;
      pattern[i] = from / group * k.lanes() + i / group * group + from % group;
    }
    return start == 0 ? low : k.shuffle(low, high, pattern);
  };
  const bool two_quads = k.lanes() == 8;
  const Vec middle = two_quads ? within(8, a, b, 4) : Vec{};
  for (int64_t start = starts.begin; start < starts.end; ++start) {
    if (two_quads) {
      use(start < 4 ? within(4, a, middle, start) : within(4, middle, b, start - 4));
    } else {
      use(within(k.lanes(), a, b, start));
    }
  }
}

// This shares out the registers: it says how many vectors the window reaches, and how many each
// delay line holds.
struct Depths {
  Depths(const Target& target, const LrnStreamSpec& spec)
      : before(spec.window_in_lanes ? std::min<int64_t>(spec.before, 1) : spec.before),
        after(spec.window_in_lanes ? std::min<int64_t>(spec.after, 1) : spec.after),
        window(before + after + 1),
        scaled(spec.backward ? before + 1 : 0),
        spare(target.registers - LrnArithmetic::working_registers(spec.formula) -
              window * (spec.backward ? 2 : 1) - scaled) {
    // A sum and its root take about four steps to arrive. So `bases` gets up to four registers
    // before the constants get any, since waiting costs more than reading constants from memory.
    bases = std::clamp<int64_t>(spare - 1, 1, 4);
    spare -= bases;
    // An input that had to be converted to f32 stays in a register until its last use, if that
    // leaves room for the constants.
    constexpr int64_t kConstants = 3;
    const int64_t longer = std::max(window, after + 1 + bases + scaled) - window;
    keeps_inputs = spec.types[0] != Type::f32 && spare >= longer + kConstants;
    inputs = window + (keeps_inputs ? longer : 0);
    spare -= inputs - window;
  }

  int64_t before;
  int64_t after;
  int64_t window;
  int64_t scaled;
  int64_t bases = 0;
  int64_t inputs = 0;
  bool keeps_inputs = false;
  int64_t spare;  // The registers that are left over.
};

class StreamWriter {
 public:
  StreamWriter(Builder& k, const LrnStreamSpec& spec)
      : k_(k),
        spec_(spec),
        depths_(k.target(), spec),
        arithmetic_(k, spec.formula, spec.backward, depths_.spare),
        line_(spec.window_in_lanes ? ceil_div(spec.extent, k.lanes()) : spec.extent),
        vectors_(line_ * (spec.window_in_lanes ? spec.width : ceil_div(spec.width, k.lanes()))),
        base_lag_(depths_.after + 1),
        power_lag_(base_lag_ + depths_.bases),
        lag_(power_lag_ + depths_.scaled),
        inputs_(k, depths_.inputs),
        bases_(k, depths_.bases),
        terms_(k, spec.backward ? depths_.window : 1),
        scaled_(k, spec.backward ? depths_.scaled : 1) {
    for (size_t i = 0; i < pointers_.size(); ++i) pointers_[i] = k.argument(i * sizeof(float*));
  }

  void write() {
    // Once every stage is at work, each line takes the same steps, so they go in a loop. A last
    // line with partial vectors stays outside it.
    const bool narrows = !spec_.window_in_lanes && spec_.width % k_.lanes() != 0;
    const int64_t period = round_up(unrolled(), line_);
    write_steps(std::min(lag_, vectors_));
    const int64_t turns = (vectors_ - (narrows ? line_ : 0) - now_) / period;
    loop(turns, period, [&] { write_steps(now_ + period); });
    write_steps(vectors_ + lag_);
  }

 private:
  static constexpr int kX = 0;
  static constexpr int kG = 1;
  static constexpr int kTo = 2;
  static constexpr int kHalf = 8;  // The smaller block, of which a vector may span two.
  static constexpr int64_t kCacheLinesAhead = 32;
  static constexpr int64_t kColumnsAhead = 3;
  static constexpr int64_t kBlockLinesAhead = 8;

  // Gives the steps in one turn of an inner loop. They make whole rotations of the window's
  // registers and, with the window in the lanes, whole cache lines and blocks too.
  int64_t unrolled() const {
    return spec_.window_in_lanes ? std::lcm(6, kLineFloats / k_.lanes()) : depths_.window;
  }

  void write_steps(int64_t end) {
    while (now_ < end) {
      // Within a line, the steps repeat for as long as no stage is near either of its ends.
      const int64_t position = now_ % line_;
      if (now_ < vectors_ && position >= lag_ + depths_.after + depths_.before) {
        const int64_t turns = std::min(line_ - 1 - position, end - now_) / unrolled();
        loop(turns, unrolled(), [&] {
          for (int64_t i = 0; i < unrolled(); ++i) write_step();
        });
      }
      if (now_ < end) write_step();
    }
  }

  // Generates a loop of `turns` turns, each of `steps` steps, or nothing if there are under two.
  // `body` generates the first turn.
  void loop(int64_t turns, int64_t steps, const Builder::Body& body) {
    if (turns < 2) return;
    const int64_t start = now_;
    const std::array<int64_t, 3> advanced = advanced_;
    const std::array lines{&inputs_, &bases_, &terms_, &scaled_};
    std::array<int64_t, lines.size()> slots{};
    for (size_t i = 0; i < lines.size(); ++i) slots[i] = lines[i]->slot_of(start);
    k_.repeat(turns, [&] {
      body();
      now_ = start + turns * steps;
      for (size_t i = 0; i < lines.size(); ++i) lines[i]->close_loop(slots[i], start + steps, now_);
      for (const int tensor : {kX, kG, kTo}) {
        const int64_t turn = offset(tensor, start + steps) - offset(tensor, start);
        k_.advance(pointers_[tensor], advanced[tensor] + turn - advanced_[tensor]);
        advanced_[tensor] = advanced[tensor] + turns * turn;
      }
    });
  }

  // Generates one step of each stage. The last goes first, to free the register that the stage
  // before it fills.
  void write_step() {
    const auto exists = [&](int64_t lag) { return Range{0, vectors_}.contains(now_ - lag); };
    if (spec_.backward && exists(lag_)) write_gradient(now_ - lag_);
    if (exists(power_lag_)) write_power(now_ - power_lag_);
    if (exists(base_lag_)) write_base(now_ - base_lag_);
    if (exists(0)) write_load(now_);
    ++now_;
  }

  void write_load(int64_t i) {
    k_.move_into(inputs_[i], load(kX, i));
    for (const int tensor : {kX, kG, kTo}) {
      if (tensor == kG && !spec_.backward) continue;
      if (!spec_.window_in_lanes) {
        k_.prefetch_l2(address(tensor, i) + kColumnsAhead * kLineBytes);
      } else if (const int64_t block = spec_.blocks[tensor]; block > 1) {
        for (int lane = 0; lane < lanes(i); lane += kHalf) {
          if ((i % line_ * k_.lanes() + lane) % block != 0) continue;
          // The prefetch stops at L2, because in L1 the blocks of a pixel often share one set.
          k_.prefetch_l2(address(tensor, i, lane) + kBlockLinesAhead * kLineBytes);
        }
      } else if (i % line_ * k_.lanes() % kLineFloats == 0) {
        k_.prefetch_l1(address(tensor, i) + kCacheLinesAhead * kLineBytes);
      }
    }
  }

  void write_base(int64_t i) {
    std::optional<Vec> sum;
    for_each_tap(inputs_, i, spec_.before, spec_.after,
                 [&](Vec x) { sum = sum ? fma(x, x, *sum) : x * x; });
    k_.move_into(bases_[i], arithmetic_.base(*sum));
  }

  void write_power(int64_t i) {
    const LrnArithmetic::Powers powers = arithmetic_.powers(bases_[i]);
    if (spec_.backward) {
      k_.move_into(scaled_[i], arithmetic_.scaled(powers, operand(kG, i)));
      k_.move_into(terms_[i], inside(arithmetic_.term(powers, scaled_[i], operand(kX, i)), i));
    } else {
      store(i, arithmetic_.scaled(powers, operand(kX, i)));
    }
  }

  void write_gradient(int64_t i) {
    std::optional<Vec> sum;
    for_each_tap(terms_, i, spec_.after, spec_.before,
                 [&](Vec term) { sum = sum ? *sum + term : term; });
    store(i, arithmetic_.gradient(*sum, operand(kX, i), scaled_[i]));
  }

  // Clears the lanes past the line's end. They hold 0 times a power, which need not be finite.
  Vec inside(Vec value, int64_t i) {
    if (!spec_.window_in_lanes || lanes(i) == k_.lanes()) return value;
    return keep_lanes(value, lanes(i));
  }

  void for_each_tap(const DelayLine& values, int64_t i, int64_t before, int64_t after,
                    const std::function<void(Vec)>& use) {
    const auto neighbour = [&](int64_t j) {
      return Range{0, line_}.contains(i % line_ + j) ? values[i + j] : k_.constant(0);
    };
    if (spec_.window_in_lanes) {
      if (before > 0) slide(k_, neighbour(-1), values[i], {k_.lanes() - before, k_.lanes()}, use);
      use(values[i]);
      if (after > 0) slide(k_, values[i], neighbour(1), {1, after + 1}, use);
    } else {
      for (int64_t j = -before; j <= after; ++j) use(neighbour(j));
    }
  }

  int lanes(int64_t i) const {
    const Range floats = spec_.window_in_lanes ? nth_block(spec_.extent, k_.lanes(), i % line_)
                                               : nth_block(spec_.width, k_.lanes(), i / line_);
    return static_cast<int>(floats.size());
  }

  // Gives the distance in bytes from a tensor's start to a lane of vector i.
  int64_t offset(int tensor, int64_t i, int lane = 0) const {
    const int64_t stride = spec_.strides[tensor];
    const int64_t size = size_of(spec_.types[tensor]);
    if (!spec_.window_in_lanes) return (i / line_ * k_.lanes() + i % line_ * stride) * size;
    const int64_t block = spec_.blocks[tensor];
    const int64_t position = i % line_ * k_.lanes() + lane;
    return (i / line_ * stride + position / block * spec_.block_strides[tensor] +
            position % block) *
           size;
  }

  jit::Address address(int tensor, int64_t i, int lane = 0) const {
    return pointers_[tensor] + (offset(tensor, i, lane) - advanced_[tensor]);
  }

  bool is_split(int tensor, int64_t i) const {
    return spec_.blocks[tensor] == kHalf && lanes(i) > kHalf;
  }

  // Gives the low (0) or high (1) half of a, followed by the same half of b.
  Vec halves(Vec a, Vec b, int half) {
    jit::Lanes pattern{};
    for (int i = 0; i < k_.lanes(); ++i) {
      pattern[i] = i / kHalf * k_.lanes() + half * kHalf + i % kHalf;
    }
    return k_.shuffle(a, b, pattern);
  }

  Vec load(int tensor, int64_t i) {
    const Type type = spec_.types[tensor];
    if (!is_split(tensor, i)) return k_.load(address(tensor, i), lanes(i), type);
    const Vec low = k_.load(address(tensor, i), kHalf, type);
    return halves(low, k_.load(address(tensor, i, kHalf), lanes(i) - kHalf, type), 0);
  }

  Vec operand(int tensor, int64_t i) {
    if (tensor == kX && depths_.keeps_inputs) return inputs_[i];
    const bool is_plain = spec_.types[tensor] == Type::f32 && !is_split(tensor, i);
    return is_plain ? k_.operand(address(tensor, i), lanes(i)) : load(tensor, i);
  }

  void store(int64_t i, Vec value) {
    const Type type = spec_.types[kTo];
    if (!is_split(kTo, i)) return k_.store(address(kTo, i), value, lanes(i), type);
    k_.store(address(kTo, i), value, kHalf, type);
    k_.store(address(kTo, i, kHalf), halves(value, value, 1), lanes(i) - kHalf, type);
  }

  Builder& k_;
  const LrnStreamSpec& spec_;
  Depths depths_;
  LrnArithmetic arithmetic_;
  int64_t line_;     // Vectors in a line.
  int64_t vectors_;  // Vectors in all the lines.

  // These say how many vectors behind the first stage each later one works.
  int64_t base_lag_;
  int64_t power_lag_;
  int64_t lag_;

  DelayLine inputs_;
  DelayLine bases_;
  DelayLine terms_;
  DelayLine scaled_;
  int64_t now_ = 0;  // The vector that the first stage takes next.
  std::array<jit::Int, 3> pointers_;
  std::array<int64_t, 3> advanced_{};  // The bytes by which each pointer has moved.
};

}  // namespace

bool fits_in_registers(const Target& target, const LrnStreamSpec& spec) {
  return Depths(target, spec).spare >= 0 &&
         (!spec.window_in_lanes || std::max(spec.before, spec.after) < target.lanes);
}

jit::Kernel<LrnStreamArguments> generate_lrn_stream(const Target& target,
                                                    const LrnStreamSpec& spec) {
  Builder k(target);
  StreamWriter(k, spec).write();
  return jit::Kernel<LrnStreamArguments>(k);
}

}  // namespace tilefold::impl
