// Every operation of a native back end, against the interpreter.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <fstream>
#include <limits>
#include <set>

#include "base/error.hpp"
#include "base/rounding.hpp"
#include "jit/kernel.hpp"
#include "kernels/reduce/gemm_steps.hpp"
#include "reference/guarded_buffer.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/property.hpp"

namespace tilefold::impl::jit {
namespace {

constexpr int kFloats = 8 * kMaxLanes;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct Arguments {
  const float* input;
  float* output;
  std::array<int64_t, 8> integers;
};

using Writer = std::function<void(Builder&, Int input, Int output)>;

Kernel<Arguments> generate(const Target& target, const Writer& write) {
  Builder k(target);
  const Int input = k.argument(offsetof(Arguments, input));
  write(k, input, k.argument(offsetof(Arguments, output)));
  return Kernel<Arguments>(k);
}

Address integer_field(int index) {
  return Builder::field(offsetof(Arguments, integers) + index * sizeof(int64_t));
}

// Every pair of special values meets in some lane of some two of the first four vectors.
std::vector<float> test_values(int round) {
  const std::array specials{0.F, -0.F, 1.F, -2.5F, kInfinity, -kInfinity, std::nanf(""), 3e38F};
  std::vector<float> values(kFloats);
  for (int i = 0; i < kFloats; ++i) {
    values[i] =
        round < 8 ? specials[(i + i / kMaxLanes * round) % 8] : std::sin(float(i * round)) * 9;
  }
  return values;
}

class Operations : public BackendTest {
 protected:
  // Some operations may give either of two zeros.
  static std::string difference(const Writer& write, bool either_zero = false) {
    const std::array kernels{generate(GetParam(), write),
                             generate(GetParam().interpreted(), write)};
    for (int round = 0; round < 10; ++round) {
      const std::vector<float> input = test_values(round);
      std::array<std::array<float, kFloats>, 2> outputs{};
      std::array<Arguments, 2> arguments{};
      for (int i = 0; i < 2; ++i) {
        arguments[i] = {input.data(), outputs[i].data(), {round % 4, -7, int64_t{1} << 40}};
        kernels[i](arguments[i]);
      }
      if (arguments[0].integers != arguments[1].integers) return "integers differ";
      for (int i = 0; i < kFloats; ++i) {
        const auto native = std::bit_cast<uint32_t>(outputs[0][i]);
        const auto wanted = std::bit_cast<uint32_t>(outputs[1][i]);
        if (native == wanted || (std::isnan(outputs[0][i]) && std::isnan(outputs[1][i]))) continue;
        if (either_zero && outputs[0][i] == outputs[1][i]) continue;
        return concat("float ", i, " has bits ", native, ", not ", wanted);
      }
    }
    return "";
  }
};

// Each source is a constant, a value that dies here or one that lives on: they get different code.
TEST_P(Operations, OnVectorsInEveryForm) {
  for (int code = int(Op::copy); code <= int(Op::shift_right); ++code) {
    const auto op = static_cast<Op>(code);
    // These have their own tests.
    if (op == Op::shuffle || (Op::dot_bf16 <= op && op <= Op::rsqrt_estimate)) continue;
    const int arity = op == Op::copy || op == Op::sqrt || op >= Op::to_float ? 1
                      : op == Op::fma || op == Op::fnma                      ? 3
                      : op == Op::select_less || op == Op::select_equal      ? 4
                                                                             : 2;
    for (int forms = 0; forms < std::lround(std::pow(3, arity)); ++forms) {
      const auto write = [&](Builder& k, Int input, Int output) {
        std::array<Vec, 4> s{};
        s.fill({&k, {}});
        std::vector<Vec> kept;
        for (int64_t i = 0, rest = forms; i < arity; ++i, rest /= 3) {
          s[i] = rest % 3 == 0 ? k.constant(float(i) * 1.5F) : k.load(input + i * 64);
          if (rest % 3 == 1) kept.push_back(s[i]);
        }
        k.store(output + 0, k.compute(op, {s[0], s[1], s[2], s[3]}, 7));
        for (int64_t i = 0; i < std::ssize(kept); ++i) k.store(output + (i + 1) * 64, kept[i]);
      };
      ASSERT_EQ(difference(write, op == Op::max), "")
          << "operation " << code << " in form " << forms;
    }
  }
}

TEST_P(Operations, OneValueAsSeveralSources) {
  EXPECT_EQ(difference([](Builder& k, Int input, Int output) {
              const Vec a = k.load(input + 0);
              const Vec b = k.load(input + 64);
              k.store(output + 0, fma(a, a, a));
              k.store(output + 64, fma(b, a, b));
              k.store(output + 128, select_less(a, 1.F, a * a, a));
            }),
            "");
}

TEST_P(Operations, InPlace) {
  for (const Type type : {Type::f32, Type::s32, Type::s8, Type::u8}) {
    const auto write = [&](Builder& k, Int input, Int output) {
      const Vec highest = k.load(input + 0);
      k.raise(highest, k.load(input + 64), type);
      k.raise(highest, k.operand(input + 128, k.lanes()), type);
      k.store(output + 0, highest);
    };
    EXPECT_EQ(difference(write, type == Type::f32), "") << to_text(type);
  }
  EXPECT_EQ(difference([](Builder& k, Int input, Int output) {
              const Vec sum = k.variable(3.F);
              k.add_if_same(sum, k.load(input + 0), k.load(input + 128), k.load(input + 64));
              k.store(output + 0, sum);
              const Vec highest = k.load(input + 0);
              const Vec tag = k.variable(1.F);
              k.raise_tagged(highest, k.load(input + 64), tag, k.constant(2));
              k.store(output + 64, highest);
              k.store(output + 128, tag);
            }),
            "");
}

TEST_P(Operations, Shuffles) {
  check_property(200, [] {
    const int lanes = GetParam().lanes;
    // The kinds of pattern are: any, within quads, of whole quads, a slide, and half of a's quads
    // with half of b's. A quad is four lanes.
    const int64_t kind = draw(0, 4);
    const int group = draw_from({4, lanes});
    const bool one_source = one_in(3);
    const int start_of_b = one_source && one_in(2) ? 0 : lanes;
    Lanes pattern{};
    for (int i = 0; i < lanes; ++i) {
      pattern[i] = draw(0, 2 * lanes - 1);
      if (kind == 1) pattern[i] = (i % 4 < 2 ? 0 : start_of_b) + i / 4 * 4 + pattern[i % 4] % 4;
      if (kind == 2) pattern[i] = pattern[i & ~3] / 4 * 4 + i % 4;
      if (kind == 4) pattern[i] = 2 * i / lanes * lanes + pattern[i & ~3] % lanes / 4 * 4 + i % 4;
      if (kind == 3) {
        const uint32_t from = pattern[0] % group + i % group;
        pattern[i] = from / group * lanes + i / group * group + from % group;
      }
    }

    return difference([&](Builder& k, Int input, Int output) {
      const Vec a = k.load(input + 0);
      k.store(output + 0, k.shuffle(a, one_source ? a : k.load(input + 64), pattern));
    });
  });
}

TEST_P(Operations, EveryShuffleOfFourLanesAndPermutations) {
  for (uint32_t code = 0; code < 1 << 12 && GetParam().lanes == 4; code += 4) {
    const auto write = [&](Builder& k, Int input, Int output) {
      const Vec a = k.load(input + 0);
      const Vec b = k.load(input + 64);
      for (uint32_t i = 0; i < 4; ++i) {
        const Lanes pattern{(code + i) % 8, code / 8 % 8, code / 64 % 8, code / 512};
        k.store(output + int64_t{32} * i, k.shuffle(a, b, pattern));
        k.store(output + (int64_t{32} * i + 16), k.shuffle(a, a, pattern));
      }
    };
    ASSERT_EQ(difference(write), "") << code;
  }
  EXPECT_EQ(difference([](Builder& k, Int input, Int output) {
              const Vec values = k.load(input + 0);
              k.store(output + 0, k.permute(k.constant_lanes({3, 17, 2, 2, 9}), values));
              k.store(output + 64, k.permute(k.load(input + 64), values));
              k.store(output + 128, k.permute(values, values));
            }),
            "");
}

TEST_P(Operations, RootEstimatesKeepTheirBound) {
  for (const Target& target : {GetParam(), GetParam().interpreted()}) {
    const auto kernel = generate(target, [](Builder& k, Int input, Int output) {
      k.store(output + 0, rsqrt_estimate(k.load(input + 0)));
    });
    std::array<float, kMaxLanes> values{0, kInfinity, -1};
    std::array<float, kMaxLanes> roots{};
    for (int i = -4000; i < 4000; ++i) {
      values[3] = std::exp(float(i) / 50);
      kernel({values.data(), roots.data(), {}});
      ASSERT_NEAR(roots[3] * std::sqrt(double{values[3]}), 1,
                  std::ldexp(1, -Builder(target).estimate_bits()));
    }
    EXPECT_TRUE(roots[0] == kInfinity && roots[1] == 0 && std::isnan(roots[2]));
  }
}

// These change the recorded program itself, which the interpreter would follow too. So the results
// are compared with plain C++.
TEST_P(Operations, OperandsMovesAndInterleavingChangeNoValue) {
  const std::vector<float> input = test_values(9);
  std::array<float, kFloats> output{};
  generate(GetParam(), [](Builder& k, Int from, Int to) {
    k.interleave(3, [&](int i) {
      const Vec value = k.variable(2.F);
      k.move_into(value, k.operand(from + i * 64, k.lanes()) * value);
      k.move_into(value, fnma(value, value, k.operand(from + 4, k.lanes() - i)));
      k.store(to + i * 64, value);
    });
  })({input.data(), output.data(), {}});
  for (int i = 0; i < 3; ++i) {
    for (int lane = 0; lane < GetParam().lanes; ++lane) {
      const float twice = 2 * input[i * 16 + lane];
      const float addend = lane < GetParam().lanes - i ? input[1 + lane] : 0;
      EXPECT_EQ(output[i * 16 + lane], fused(-twice, twice, addend));
    }
  }
}

TEST_P(Operations, PartialVectorsTouchNothingFurther) {
  for (int count = 1; count <= GetParam().lanes; ++count) {
    const reference::GuardedBuffer from(count * sizeof(float));
    const reference::GuardedBuffer to(count * sizeof(float));
    std::copy_n(test_values(9).begin() + 1, count, from.floats());
    generate(GetParam(), [&](Builder& k, Int input, Int output) {
      k.store(output + 0, k.load(input + 0, count), count);
    })({from.floats(), to.floats(), {}});
    EXPECT_TRUE(std::ranges::equal(from.bytes(), to.bytes()));
    EXPECT_TRUE(to.margin_intact());
    // More counts in one kernel than there are mask registers.
    EXPECT_EQ(difference([&](Builder& k, Int input, Int output) {
                for (int other = 2; other < k.lanes(); ++other) {
                  k.store(output + 64, k.load(input + 4), other);
                }
                k.store(output + 0, k.load(input + 12, count));
                k.store(output + 128, k.broadcast(input + 8), count);
              }),
              "");
  }
}

TEST_P(Operations, IntegersAndOffsetsOfAnySize) {
  for (const int64_t n :
       {int64_t{0}, int64_t{-3}, int64_t{1} << 12, int64_t{70'001}, int64_t{-70'001},
        int64_t{1} << 24, int64_t{1} << 31, -(int64_t{1} << 31) - 1, int64_t{5} << 40}) {
    EXPECT_EQ(difference([n](Builder& k, Int input, Int output) {
                const Int a = k.load_int(integer_field(1));
                k.store_int(integer_field(3), k.integer(n));
                k.store_int(integer_field(4), k.scaled(a, n));
                k.store_int(integer_field(5), k.pointer(a + n));
                k.advance(a, n);
                k.advance(a, k.load_int(integer_field(2)));
                k.store_int(integer_field(6), a);
                k.advance(input, -n);
                k.advance(output, n);
                k.prefetch_l1(input + 0);
                k.prefetch_l2(output + n);
                k.store(output + -n, k.load(input + n, k.lanes() - 1) + k.broadcast(input + n),
                        k.lanes() - 1);
              }),
              "")
        << n;
  }
}

TEST_P(Operations, LoopsBranchesAndLocalMemory) {
  EXPECT_EQ(difference([](Builder& k, Int input, Int output) {
              const Int local = k.local(9000);
              const Vec sum = k.variable(1.F);
              const Vec factor = k.load(input + 0);
              k.repeat(k.load_int(integer_field(0)), [&] {
                k.repeat(2, [&] {
                  k.accumulate(sum, factor, k.load(input + 64));
                  k.advance(input, 4);
                });
              });
              k.store(local + 8900, sum);
              k.if_zero(
                  k.non_finite(sum), [&] { k.assign(sum, k.load(local + 8900) + 1.F); },
                  [&] { k.assign(sum, 5.F); });
              k.store(output + 0, sum);
            }),
            "");
}

TEST_P(Operations, VisitsTheLanesThatAreNotZero) {
  const int lanes = GetParam().lanes;
  std::vector<float> values(lanes);
  values[0] = std::nanf("");
  values[2] = -0.F;
  values[lanes - 1] = -3;
  for (const int64_t step : {int64_t{4}, int64_t{64}, int64_t{96}, int64_t{1} << 33}) {
    std::array<int64_t, 8> fields{reinterpret_cast<int64_t>(values.data())};
    Builder k(GetParam());
    const Int mask = k.integer(0);
    const Int visits = k.pointer(Builder::field(8));
    k.for_each_bit(mask, [&](Int) { k.advance(visits, 8); });
    k.mark_lanes(mask, k.load(k.argument(0) + 0), 0);
    k.mark_lanes(mask, k.operand(k.argument(0) + 0, lanes), 64 - lanes);
    k.for_each_bit(mask, [&](Int index) {
      k.store_int(visits + 0, k.indexed(k.integer(1), index, step));
      k.advance(visits, 8);
    });
    Code(k).run(fields.data());
    EXPECT_EQ(fields, (std::array<int64_t, 8>{fields[0], 1, 1 + (lanes - 1) * step,
                                              1 + (64 - lanes) * step, 1 + 63 * step}));
  }
}

TEST_P(Operations, BranchesOnASignWithEitherSideEmpty) {
  for (const int64_t value : {-1, 0, 1}) {
    Builder k(GetParam());
    const Address kept = k.reserve_local(8);
    k.store_int(kept, k.integer(value));
    const auto mark = [&](size_t field) -> Builder::Body {
      return [&k, field] { k.store_int(Builder::field(8 * field), k.integer(1)); };
    };
    k.if_negative(k.load_int(kept), mark(0), mark(1));
    k.if_negative(k.load_int(kept), mark(2));
    k.if_negative(k.load_int(kept), {}, mark(3));
    k.if_zero(k.load_int(kept), {}, mark(4));
    std::array<int64_t, 5> marks{};
    Code(k).run(marks.data());
    EXPECT_EQ(marks,
              (std::array<int64_t, 5>{value < 0, value >= 0, value < 0, value >= 0, value != 0}));
  }
}

TEST_P(Operations, TileStepsOfEveryShape) {
  for (int width = 1; width <= 4; ++width) {
    for (int height = 1; height * width <= GetParam().registers - 4; ++height) {
      const auto write = [&](Builder& k, Int input, Int output) {
        std::vector<Vec> sums(size_t(width) * height);
        for (Vec& sum : sums) sum = k.variable(0.5F);
        std::vector<std::optional<Address>> rows(height);
        for (int64_t i = 0; i < height; ++i) rows[i] = input + i * 12;
        accumulate_tile(k, {sums, rows, input + 64});
        accumulate_tile(k,
                        {sums, rows, input + 32, Product::f32, 3, most_gemm_steps(k.target()), 20});
        for (int64_t i = 0; i < height; ++i) rows[i] = input + i * 4;
        rows[height / 2].reset();
        accumulate_tile(k, {sums, rows, input + 64});
        Vec all = sums[0];
        for (const Vec sum : sums) all = fma(all, 0.75F, sum);
        k.store(output + 0, all);
      };
      ASSERT_EQ(difference(write), "") << height << "x" << width;
    }
  }
}

// A back end may keep constants and addresses in spare registers, but not across a label or a
// change of their base.
TEST_P(Operations, ConstantsAndFarAddressesInLoopsAndBranches) {
  constexpr int64_t kFar = 100'000;
  EXPECT_EQ(difference([](Builder& k, Int input, Int output) {
              k.advance(input, -kFar);
              const Vec sum = k.load(input + kFar) * 3.F;
              k.repeat(k.load_int(integer_field(0)), [&] {
                k.move_into(sum, sum * 3.F + k.load(input + kFar));
                k.advance(input, 4);
                k.move_into(sum, sum + k.load(input + kFar));
                k.advance(input, k.integer(8));
                for (int i = 0; i < 40; ++i)
                  k.move_into(sum, sum + (k.load(input + kFar) + float(i)));
              });
              k.if_zero(k.load_int(integer_field(0)), [&] { k.move_into(sum, sum * 7.F); });
              k.store(output + 0, sum * 7.F + k.load(input + kFar));
            }),
            "");
}

TEST_P(Operations, JumpsOverMoreThanAMebibyte) {
  EXPECT_EQ(difference([](Builder& k, Int input, Int output) {
              const Vec sum = k.variable(1.F);
              k.repeat(k.load_int(integer_field(0)), [&] {
                k.if_zero(k.load_int(integer_field(2)), [&] {
                  for (int i = 0; i < 270'000; ++i) k.accumulate(sum, sum, sum);
                });
                k.if_negative(k.load_int(integer_field(1)), [&] { k.move_into(sum, sum + 2.F); });
                k.move_into(sum, sum * k.load(input + 0));
              });
              k.store(output + 0, sum);
            }),
            "");
}

#if defined(__linux__)
TEST_P(Operations, NoPageIsWritableAndExecutable) {
  const auto kernel = generate(GetParam(), [](Builder&, Int, Int) {});
  std::ifstream maps("/proc/self/maps");
  int executable = 0;
  for (std::string range, rights, rest; maps >> range >> rights && std::getline(maps, rest);) {
    executable += rights[2] == 'x' ? 1 : 0;
    EXPECT_FALSE(rights[1] == 'w' && rights[2] == 'x') << range << rest;
  }
  EXPECT_GT(executable, 0);
}
#endif

ON_NATIVE_BACKENDS(Operations);

}  // namespace
}  // namespace tilefold::impl::jit
