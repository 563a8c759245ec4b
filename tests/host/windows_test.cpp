// Tests the library inside a program on Windows.
#include <gtest/gtest.h>
#include <windows.h>

#include <algorithm>
#include <bit>
#include <thread>
#include <vector>

#include "base/os.hpp"
#include "jit/kernel.hpp"
#include "tilefold/tilefold.hpp"

namespace tilefold::impl {
namespace {

struct Unwinding {
  CONTEXT caller;
  bool was_described = false;
  int64_t harmless = 0;
} unwinding;

// Unwinds the faulting kernel's frame as a debugger would, and lets it go on with a good address.
LONG WINAPI unwind_and_mend(EXCEPTION_POINTERS* fault) {
  CONTEXT& context = *fault->ContextRecord;
  DWORD64 base = 0;
  if (RUNTIME_FUNCTION* const entry = RtlLookupFunctionEntry(context.Rip, &base, nullptr)) {
    void* data = nullptr;
    DWORD64 frame = 0;
    unwinding.caller = context;
    RtlVirtualUnwind(UNW_FLAG_NHANDLER, base, context.Rip, entry, &unwinding.caller, &data, &frame,
                     nullptr);
    unwinding.was_described = true;
  }
  context.Rdi = reinterpret_cast<DWORD64>(&unwinding.harmless);
  return EXCEPTION_CONTINUE_EXECUTION;
}

TEST(Windows, UnwindsAKernelToItsCaller) {
  jit::Builder k(host_cpu().target);
  k.store_int(jit::Builder::field(0), k.local(10'000));
  const jit::Code code(k);
  void* const handler = AddVectoredExceptionHandler(1, unwind_and_mend);
  code.run(nullptr);
  RemoveVectoredExceptionHandler(handler);
  ASSERT_TRUE(unwinding.was_described);
  DWORD64 module = 0;
  ASSERT_NE(RtlLookupFunctionEntry(unwinding.caller.Rip, &module, nullptr), nullptr);
  EXPECT_EQ(module, reinterpret_cast<DWORD64>(GetModuleHandleW(nullptr)));
}

// A new thread has little of its stack committed.
TEST(Windows, GrowsTheStackForAKernel) {
  jit::Builder k(host_cpu().target);
  const jit::Int local = k.local(300'000);
  k.store_int(local + 0, k.integer(7));
  k.store_int(jit::Builder::field(0), k.load_int(local + 0));
  const jit::Code code(k);
  int64_t result = 0;
  std::thread([&] { code.run(&result); }).join();
  EXPECT_EQ(result, 7);
}

TEST(Windows, HasCodeThatIsNotWritable) {
  const std::vector<uint8_t> bytes(64);
  const CodeMemory code(bytes);
  MEMORY_BASIC_INFORMATION region{};
  ASSERT_NE(VirtualQuery(code.start(), &region, sizeof region), 0U);
  EXPECT_EQ(region.Protect, DWORD{PAGE_EXECUTE_READ});
}

TEST(Windows, CountsTheCpusOfTheProcess) {
  DWORD_PTR before = 0;
  DWORD_PTR system = 0;
  ASSERT_TRUE(GetProcessAffinityMask(GetCurrentProcess(), &before, &system));
  EXPECT_GE(os::usable_cpus(), std::popcount(before));
  ASSERT_TRUE(SetProcessAffinityMask(GetCurrentProcess(), before & ~(before - 1)));
  EXPECT_EQ(os::usable_cpus(), 1);
  SetProcessAffinityMask(GetCurrentProcess(), before);
}

TEST(Windows, KnowsItsMainThread) {
  EXPECT_TRUE(os::is_main_thread());
  std::thread([] { EXPECT_FALSE(os::is_main_thread()); }).join();
}

// Its threads would be left without their code.
TEST(Windows, KeepsALibraryThatHasThreads) {
  HMODULE library = LoadLibraryA(TILEFOLD_SHARED_LIBRARY);
  ASSERT_NE(library, nullptr);
#define TILEFOLD_FROM_LIBRARY(name) std::bit_cast<decltype(&(name))>(GetProcAddress(library, #name))
  ASSERT_EQ(TILEFOLD_FROM_LIBRARY(tilefold_set_num_threads)(2), TILEFOLD_OK);
  const Dims shape{4, 64, 32, 32};
  std::vector<float> input(size_t{1} << 18, 1.F);
  std::vector<float> output(input.size());
  ASSERT_EQ(TILEFOLD_FROM_LIBRARY(tilefold_reorder)(
                tilefold::Tensor(input.data(), shape).c_tensor(),
                tilefold::Tensor(output.data(), shape, tilefold::Layout::channels_last).c_tensor(),
                1, nullptr),
            TILEFOLD_OK);
  EXPECT_EQ(output, input);
  EXPECT_TRUE(FreeLibrary(library));
  EXPECT_NE(GetModuleHandleA(TILEFOLD_SHARED_LIBRARY), nullptr);
}

}  // namespace
}  // namespace tilefold::impl
