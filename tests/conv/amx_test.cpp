// What AMX asks of the operating system, and what it leaves behind.
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "jit/kernel.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/case.hpp"

#if defined(__x86_64__)
namespace tilefold::impl {
namespace {

// It does not ask the library, which would ask the kernel for permission.
class Amx : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override {
    constexpr int kGetSupported = 0x1021;
    constexpr int kTileData = 18;
    uint64_t features = 0;
    syscall(SYS_arch_prctl, kGetSupported, &features);
    if ((features >> kTileData & 1) == 0) GTEST_SKIP() << "this CPU or kernel lacks amx";
  }

  static std::string fault_on(const Cpu& cpu, const CaseTypes& types) {
    CaseSpec spec = spec_3x3(1, 64, 32, 5);
    spec.types = types;
    const Case data(spec);
    return data.fault(data.run(*data.make_layer(cpu), {conv::DirectPlan{{1, 1, 5, 5}}}), false);
  }

  static constexpr CaseTypes kInt8{Type::u8, Type::s8, Type::s32};
  static constexpr CaseTypes kBf16{Type::bf16, Type::bf16, Type::f32};
};

bool tiles_are_configured() {
  alignas(64) std::array<uint8_t, 64> configuration{};
  asm volatile("sttilecfg %0" : "=m"(configuration));
  return configuration[0] != 0;
}

TEST_P(Amx, TilesAreReleasedAfterACall) {
  ASSERT_TRUE(can_run(Isa::amx));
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

// Linux refuses while a signal stack has no room for the tiles. Permission lasts until exec.
TEST_P(Amx, GivesWayToAvx512IfTheKernelRefusesIt) {
  const auto compute_without_permission = [] {
    static std::array<char, 8192> memory;
    const stack_t stack{.ss_sp = memory.data(), .ss_flags = 0, .ss_size = memory.size()};
    if (sigaltstack(&stack, nullptr) != 0) std::_Exit(1);
    unsetenv("TILEFOLD_ISA");
    if (host_cpu().target.isa != Isa::avx512_bf16) std::_Exit(2);
    std::_Exit(fault_on(host_cpu(), kInt8).empty() && fault_on(host_cpu(), kBf16).empty() ? 0 : 3);
  };
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  EXPECT_EXIT(compute_without_permission(), testing::ExitedWithCode(0), "^$");
}

ON_BACKENDS(Amx, kAmx);

}  // namespace
}  // namespace tilefold::impl
#endif
