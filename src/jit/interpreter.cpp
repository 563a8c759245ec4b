#include "jit/interpreter.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "base/rounding.hpp"
#include "jit/registers.hpp"

namespace tilefold::impl::jit {
namespace {

constexpr int kRegisters = 32;
constexpr int64_t kMaxLocalBytes = 48 << 10;

Bank bank_of_result(Op op) { return op <= Op::non_finite ? Bank::integer : Bank::vector; }

// The estimate is as coarse as the operation allows, so that a kernel that relies on more shows it
// here.
float coarse_rsqrt(float a) {
  constexpr uint32_t kElevenFractionBits = 0xfffff000;
  return std::bit_cast<float>(std::bit_cast<uint32_t>(1 / std::sqrt(a)) & kElevenFractionBits);
}

Lanes in_all_lanes(uint32_t word) {
  Lanes lanes;
  lanes.fill(word);
  return lanes;
}

float bf16_part(uint32_t word, int index) { return std::bit_cast<float>(word >> 16 * index << 16); }

uint32_t pair_dot(uint32_t a, uint32_t b) {
  return uint32_t(int16_t(a) * int16_t(b)) + uint32_t(int16_t(a >> 16) * int16_t(b >> 16));
}

template <class Input = uint8_t>
uint32_t byte_dot(uint32_t a, uint32_t b) {
  int32_t sum = 0;
  for (int bit = 0; bit < 32; bit += 8) sum += Input(a >> bit) * int8_t(b >> bit);
  return sum;
}

uint32_t greater_elements(uint32_t a, uint32_t b, Type type) {
  if (type == Type::s32) return std::max(int32_t(a), int32_t(b));
  const uint32_t signs = type == Type::s8 ? 0x80808080 : 0;
  uint32_t bytes = 0;
  for (uint32_t mask = 0xff; mask != 0; mask <<= 8) {
    bytes |= std::max((a ^ signs) & mask, (b ^ signs) & mask);
  }
  return bytes ^ signs;
}

}  // namespace

// The state of one run. It lives on the stack, so that a run allocates nothing.
class Interpreter::Machine {
 public:
  Machine(const Program& program, int lanes, void* arguments) : program_(program), lanes_(lanes) {
    integers_[0] = reinterpret_cast<uintptr_t>(arguments);
  }

  void run() {
    for (size_t next = 0; next < program_.instructions.size();) {
      now_ = &program_.instructions[next++];
      if (jumps()) {
        next = now_->immediate;
      } else if (bank_of_result(now_->op) == Bank::integer) {
        compute_integer();
      } else if (now_->op >= Op::matrix_configure) {
        compute_matrix();
      } else {
        compute_vector();
      }
    }
  }

 private:
  using Matrix = std::array<Lanes, MatrixShape::kMost>;

  uint64_t& integer(int source) { return integers_[now_->sources[source].id]; }

  void* address() const {
    if (now_->base == kNoValue) return &local_[now_->offset];
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the language's pointers are integers.
    return reinterpret_cast<void*>(integers_[now_->base] + now_->offset);
  }

  Lanes read(int64_t count) const {
    Lanes lanes{};
    std::memcpy(lanes.data(), address(), count * sizeof(float));
    return lanes;
  }

  Lanes read_broadcast() const { return in_all_lanes(read(1)[0]); }

  Lanes vector(int index) const {
    const Source& source = now_->sources[index];
    if (source.is_lane()) return in_all_lanes(vectors_[source.id][source.lane]);
    switch (source.kind) {
      case Source::Kind::value: return vectors_[source.id];
      case Source::Kind::constant: return program_.constants[source.id];
      case Source::Kind::memory: return read(lanes_);
      case Source::Kind::broadcast: return read_broadcast();
      default: return {};
    }
  }

  // Sets each lane of the result to function(that lane of each source), seen as T.
  template <class T, class Function>
  void map(const Function& function) {
    using View = std::array<T, kMaxLanes>;
    const auto a = std::bit_cast<View>(vector(0));
    const auto b = std::bit_cast<View>(vector(1));
    const auto c = std::bit_cast<View>(vector(2));
    const auto d = std::bit_cast<View>(vector(3));
    for (int i = 0; i < lanes_; ++i) {
      vectors_[now_->result][i] = std::bit_cast<uint32_t>(T(function(a[i], b[i], c[i], d[i])));
    }
  }

  bool jumps() {
    switch (now_->op) {
      case Op::loop: return integer(0) == 0;
      case Op::end_loop: return --integer(0) != 0;
      case Op::end_bit_loop: return (integer(0) &= integer(0) - 1) != 0;
      case Op::if_zero: return integer(0) != 0;
      case Op::if_negative: return static_cast<int64_t>(integer(0)) >= 0;
      case Op::otherwise: return true;
      default: return false;
    }
  }

  void compute_integer() {
    const auto n = static_cast<uint64_t>(now_->immediate);
    uint64_t result = 0;
    switch (now_->op) {
      case Op::int_set: result = n; break;
      case Op::int_offset: result = integer(0) + n; break;
      case Op::int_add: result = integer(0) + integer(1); break;
      case Op::int_scale: result = integer(0) * n; break;
      case Op::int_index: result = integer(0) + integer(1) * n; break;
      case Op::int_load: std::memcpy(&result, address(), sizeof result); break;
      case Op::int_store: std::memcpy(address(), &integer(0), sizeof result); return;
      case Op::int_local: result = reinterpret_cast<uintptr_t>(&local_[n]); break;
      case Op::lowest_bit: result = std::countr_zero(integer(0)); break;
      case Op::mark_lanes: {
        const Lanes lanes = vector(1);
        result = integer(0);
        for (int i = 0; i < lanes_; ++i) {
          if (std::bit_cast<float>(lanes[i]) != 0) result |= uint64_t{1} << (n + i);
        }
        break;
      }
      default: {
        const Lanes lanes = vector(0);
        for (int i = 0; i < lanes_; ++i) {
          if (!std::isfinite(std::bit_cast<float>(lanes[i]))) result = 1;
        }
      }
    }
    integers_[now_->result] = result;
  }

  void shuffle() {
    const std::array sources{vector(0), vector(1)};
    const Lanes& pattern = program_.constants[now_->immediate];
    for (int i = 0; i < lanes_; ++i) {
      vectors_[now_->result][i] = sources[pattern[i] / lanes_][pattern[i] % lanes_];
    }
  }

  void permute() {
    const Lanes indices = vector(0);
    const Lanes values = vector(1);
    for (int i = 0; i < lanes_; ++i) vectors_[now_->result][i] = values[indices[i] % lanes_];
  }

  void raise_tagged() {
    const Lanes values = vector(1);
    const Lanes tags = vector(3);
    Lanes& highest = vectors_[now_->result];
    for (int i = 0; i < lanes_; ++i) {
      const auto value = std::bit_cast<float>(values[i]);
      if (value > std::bit_cast<float>(highest[i]) || std::isnan(value)) {
        highest[i] = values[i];
        vectors_[now_->sources[2].id][i] = tags[i];
      }
    }
  }

  void load() {
    const Type type = now_->type;
    Lanes lanes{};
    for (int64_t i = 0; i < now_->immediate; ++i) {
      const void* element = moved(address(), i * size_of(type));
      lanes[i] = now_->op == Op::load ? read_bits(element, type)
                                      : std::bit_cast<uint32_t>(read_value(element, type));
    }
    vectors_[now_->result] = lanes;
  }

  void store() const {
    const Type type = now_->type;
    const Lanes lanes = vector(0);
    for (int64_t i = 0; i < now_->immediate; ++i) {
      void* element = moved(address(), i * size_of(type));
      if (now_->op == Op::store) {
        write_bits(element, type, lanes[i]);
      } else {
        write_value(element, type, std::bit_cast<float>(lanes[i]));
      }
    }
  }

  // The even and the odd bf16 products have sums of their own.
  uint32_t matrix_element(uint32_t sum, const Lanes& inputs, const Matrix& weights,
                          int column) const {
    std::array<float, 2> parts{};
    for (int i = 0; i < program_.matrix_shape.depth; ++i) {
      const uint32_t weight = weights[i][column];
      if (now_->op == Op::matrix_u8s8) {
        sum += byte_dot(inputs[i], weight);
        continue;
      }
      for (const int j : {0, 1})
        parts[j] = fused(bf16_part(inputs[i], j), bf16_part(weight, j), parts[j]);
    }
    if (now_->op == Op::matrix_u8s8) return sum;
    return std::bit_cast<uint32_t>(std::bit_cast<float>(sum) + (parts[0] + parts[1]));
  }

  void compute_matrix() {
    const auto [x, y, z] = now_->matrices;
    const int64_t bytes = program_.matrix_shape.words_of(x) * kFloatBytes;
    for (int row = 0; row < program_.matrix_shape.rows_of(x); ++row) {
      Lanes& words = matrices_[x][row];
      switch (now_->op) {
        case Op::matrix_zero: words = {}; break;
        case Op::matrix_load:
        case Op::matrix_stream:
          std::memcpy(words.data(), moved(address(), row * now_->immediate), bytes);
          break;
        case Op::matrix_store:
          std::memcpy(moved(address(), row * now_->immediate), words.data(), bytes);
          break;
        case Op::matrix_bf16:
        case Op::matrix_u8s8:
          for (int i = 0; i < kMaxLanes; ++i) {
            words[i] = matrix_element(words[i], matrices_[y][row], matrices_[z], i);
          }
          break;
        default: return;
      }
    }
  }

  void compute_vector() {
    using F = float;
    using U = uint32_t;
    const int64_t n = now_->immediate;
    const bool is_f32 = now_->type == Type::f32;
    switch (now_->op) {
      case Op::load:
      case Op::load_value:
        if (!is_f32) return load();
        vectors_[now_->result] = read(n);
        return;
      case Op::broadcast: vectors_[now_->result] = read_broadcast(); return;
      case Op::store:
      case Op::store_value:
        if (!is_f32) return store();
        std::memcpy(address(), vector(0).data(), n * sizeof(float));
        return;
      case Op::copy: vectors_[now_->result] = vector(0); return;
      case Op::add: return map<F>([](F a, F b, F, F) { return a + b; });
      case Op::sub: return map<F>([](F a, F b, F, F) { return a - b; });
      case Op::mul: return map<F>([](F a, F b, F, F) { return a * b; });
      case Op::div: return map<F>([](F a, F b, F, F) { return a / b; });
      case Op::min: return map<F>([](F a, F b, F, F) { return a < b ? a : b; });
      case Op::max: return map<F>([](F a, F b, F, F) { return a > b ? a : b; });
      case Op::sqrt: return map<F>([](F a, F, F, F) { return std::sqrt(a); });
      case Op::fma: return map<F>([](F a, F b, F c, F) { return fused(a, b, c); });
      case Op::fnma: return map<F>([](F a, F b, F c, F) { return fused(-a, b, c); });
      case Op::select_less: return map<F>([](F a, F b, F c, F d) { return a < b ? c : d; });
      case Op::select_equal: return map<F>([](F a, F b, F c, F d) { return a == b ? c : d; });
      case Op::shuffle: return shuffle();
      case Op::permute: return permute();
      case Op::raise:
        if (is_f32) return map<F>([](F a, F b, F, F) { return a > b || std::isnan(a) ? a : b; });
        return map<U>([&](U a, U b, U, U) { return greater_elements(a, b, now_->type); });
      case Op::raise_tagged: return raise_tagged();
      case Op::add_if_same:
        return map<U>([](U a, U b, U c, U d) {
          return b == c ? std::bit_cast<U>(std::bit_cast<F>(a) + std::bit_cast<F>(d)) : a;
        });
      case Op::dot_bf16:
        return map<U>([](U a, U b, U c, U) {
          const F odd = fused(bf16_part(a, 1), bf16_part(b, 1), std::bit_cast<F>(c));
          return std::bit_cast<U>(fused(bf16_part(a, 0), bf16_part(b, 0), odd));
        });
      case Op::dot_bf16_to_odd:
        return map<U>([](U a, U b, U c, U) {
          const F pair =
              sum_to_odd(bf16_part(a, 0) * bf16_part(b, 0), bf16_part(a, 1) * bf16_part(b, 1));
          return std::bit_cast<U>(sum_to_odd(std::bit_cast<F>(c), pair));
        });
      case Op::dot_s8s8: return map<U>([](U a, U b, U c, U) { return c + byte_dot<int8_t>(a, b); });
      case Op::dot_s16: return map<U>([](U a, U b, U c, U) { return c + pair_dot(a, b); });
      case Op::dot_u8s8: return map<U>([](U a, U b, U c, U) { return c + byte_dot(a, b); });
      case Op::to_float:
        return map<U>([](U a, U, U, U) { return std::bit_cast<U>(F(int32_t(a))); });
      case Op::rsqrt_estimate: return map<F>([](F a, F, F, F) { return coarse_rsqrt(a); });
      case Op::bit_and: return map<U>([](U a, U b, U, U) { return a & b; });
      case Op::bit_or: return map<U>([](U a, U b, U, U) { return a | b; });
      case Op::bit_xor: return map<U>([](U a, U b, U, U) { return a ^ b; });
      case Op::bit_add: return map<U>([](U a, U b, U, U) { return a + b; });
      case Op::bit_sub: return map<U>([](U a, U b, U, U) { return a - b; });
      case Op::bit_mul: return map<U>([](U a, U b, U, U) { return a * b; });
      case Op::shift_signed: return map<U>([n](U a, U, U, U) { return U(int32_t(a) >> n); });
      case Op::shift_left: return map<U>([n](U a, U, U, U) { return a << n; });
      case Op::shift_right: return map<U>([n](U a, U, U, U) { return a >> n; });
      default: return;  // Prefetches, and control that falls through.
    }
  }

  const Program& program_;
  int lanes_;
  const Instruction* now_ = nullptr;
  std::array<uint64_t, kRegisters> integers_{};
  std::array<Lanes, kRegisters> vectors_{};
  std::array<Matrix, MatrixShape::kCount> matrices_;
  alignas(64) mutable std::array<std::byte, kMaxLocalBytes> local_;
};

Interpreter::Interpreter(Program program, int lanes) : program_(std::move(program)), lanes_(lanes) {
  if (program_.local_bytes > kMaxLocalBytes) {
    throw std::logic_error("a kernel needs more local memory than the interpreter has");
  }
  rename_to_registers();
  match_brackets();
}

void Interpreter::rename_to_registers() {
  std::vector<Instruction> renamed = program_.instructions;
  Registers registers(program_, ~0U, ~0U, 0);
  for (Instruction& instruction : renamed) {
    if (instruction.result != kNoValue) {
      const Bank bank = bank_of_result(instruction.op);
      const Source reusable = bank == Bank::vector ? instruction.sources[0] : Source{};
      instruction.result = registers.result(bank, {reusable});
    }
    if (instruction.base != kNoValue) instruction.base = registers.of(instruction.base);
    for (Source& source : instruction.sources) {
      if (source.is_value()) source.id = registers.of(source.id);
    }
    registers.next();
  }
  program_.instructions = std::move(renamed);
}

// Gives each control instruction, as its immediate, the position that it jumps to.
void Interpreter::match_brackets() {
  std::vector<Instruction>& instructions = program_.instructions;
  std::vector<int64_t> open;
  for (int64_t i = 0; i < std::ssize(instructions); ++i) {
    const Op op = instructions[i].op;
    if (ends_loop(op) || op == Op::otherwise || op == Op::end_if) {
      instructions[open.back()].immediate = i + 1;
      instructions[i].immediate = open.back() + 1;
      open.pop_back();
    }
    if (op == Op::loop || (Op::if_zero <= op && op <= Op::otherwise)) open.push_back(i);
  }
}

void Interpreter::run(void* arguments) const { Machine(program_, lanes_, arguments).run(); }

}  // namespace tilefold::impl::jit
