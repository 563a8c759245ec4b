// What AMX asks of the operating system, and what it leaves behind.
#include <csignal>

#include "base/matrix_permission.hpp"
#include "jit/kernel.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/training_case.hpp"

#if defined(__x86_64__) && defined(__linux__)
namespace tilefold::impl {
namespace {

constexpr CaseTypes kInt8{Type::u8, Type::s8, Type::s32};
constexpr CaseTypes kBf16{Type::bf16, Type::bf16, Type::bf16};

CaseSpec spec_of(const CaseTypes& types) {
  CaseSpec spec = spec_3x3(1, 64, 32, 5);
  spec.types = types;
  return spec;
}

std::string fault_on(const Cpu& cpu, const CaseTypes& types) {
  const Case data(spec_of(types));
  return data.fault(data.run(*data.make_layer(cpu), {conv::DirectScheme{{1, 1, 5, 5}}}), false);
}

bool set_small_signal_stack() {
  static std::array<char, 8192> memory;
  const stack_t stack{.ss_sp = memory.data(), .ss_flags = 0, .ss_size = memory.size()};
  return sigaltstack(&stack, nullptr) == 0;
}

// Permission lasts until exec, so each check gets a new process.
void expect_in_a_new_process(const std::function<void()>& check) {
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  const auto run = [&] {
    unsetenv("TILEFOLD_ISA");
    check();
    std::_Exit(testing::Test::HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "^$");
}

// Linux refuses while a signal stack has no room for the tiles, and on any CPU without them.
class RefusedAmx : public BackendTest {
 protected:
  static Cpu asking_cpu() {
    Cpu cpu{GetParam()};
    cpu.target.matrices_need_permission = true;
    EXPECT_TRUE(set_small_signal_stack());
    return cpu;
  }

  static void expect_right(const Cpu& cpu, const CaseTypes& types) {
    const Case data(spec_of(types));
    const auto layer = data.make_layer(cpu);
    EXPECT_EQ(data.fault(data.run(*layer, 1), true), "");
    data.set_weights_of(*layer, 1);
    EXPECT_EQ(data.fault(data.run(*layer, 2), true), "");
  }
};

TEST_P(RefusedAmx, IsNotAskedForUntilAPlanUsesIt) {
  expect_in_a_new_process([] {
    const Cpu cpu = asking_cpu();
    expect_right(cpu, {});
    expect_right(cpu, {.weights = Type::bf16});
    EXPECT_FALSE(were_matrices_refused());
    expect_right(cpu, kBf16);
    EXPECT_TRUE(were_matrices_refused());
  });
}

TEST_P(RefusedAmx, LeavesInt8Right) {
  expect_in_a_new_process([] {
    expect_right(asking_cpu(), kInt8);
    EXPECT_TRUE(were_matrices_refused());
  });
}

TEST_P(RefusedAmx, LeavesTrainingRight) {
  expect_in_a_new_process([] {
    const Cpu cpu = asking_cpu();
    for (const Pass pass : {Pass::backward_weights, Pass::backward_data, Pass::forward}) {
      const TrainingCase data(spec_of(kBf16), pass, cpu, conv::Algorithm::direct);
      EXPECT_EQ(data.fault(data.run(1), false), "");
      EXPECT_TRUE(were_matrices_refused());
    }
  });
}

ON_BACKENDS(RefusedAmx, kAmx.interpreted(), kAmx);

class Amx : public BackendTest {};

bool tiles_are_configured() {
  alignas(64) std::array<uint8_t, 64> configuration{};
  asm volatile("sttilecfg %0" : "=m"(configuration));
  return configuration[0] != 0;
}

TEST_P(Amx, TilesAreReleasedAfterACall) {
  for (const CaseTypes& types : {kInt8, kBf16}) {
    // As another library might leave them, in a shape that does not suit ours.
    jit::Builder k(kAmx);
    k.set_matrix_shape({3, 2});
    k.configure_matrices();
    jit::Code(k).run(nullptr);
    ASSERT_TRUE(tiles_are_configured());
    EXPECT_EQ(fault_on({kAmx}, types), "");
    EXPECT_FALSE(tiles_are_configured());
  }
}

TEST_P(Amx, LeavesRoomForASmallSignalStackAfterF32AndThenGivesWay) {
  expect_in_a_new_process([] {
    EXPECT_EQ(fault_on(host_cpu(), {}), "");
    EXPECT_EQ(host_cpu().target.isa, Isa::amx);
    EXPECT_TRUE(set_small_signal_stack());
    EXPECT_EQ(fault_on(host_cpu(), kInt8), "");
    EXPECT_EQ(host_cpu().target.isa, Isa::avx512_bf16);
  });
}

ON_BACKENDS(Amx, kAmx);

}  // namespace
}  // namespace tilefold::impl
#endif
