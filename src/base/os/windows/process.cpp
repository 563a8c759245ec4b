// Windows' side of os.hpp for the process and its threads. It has no forks, and no signals to
// block.
#include <windows.h>
// It needs the one above.
#include <tlhelp32.h>

#include <bit>
#include <utility>

#include "base/fork_safe_locks.hpp"
#include "base/os.hpp"
#include "base/os/windows/groups.hpp"

namespace tilefold::impl::os {
namespace {

// Before Windows 11, a thread stays in its creator's group of up to 64 CPUs unless it is moved.
void move_to_group_of(int index) {
  GROUP_AFFINITY first{};
  if (confined_cpus() || !GetThreadGroupAffinity(GetCurrentThread(), &first)) return;
  const auto size_of = [](int group) {
    return static_cast<int>(GetActiveProcessorCount(static_cast<WORD>(group)));
  };
  const int group = group_of_member(index, first.Group, GetActiveProcessorGroupCount(), size_of);
  if (group == first.Group) return;
  GROUP_AFFINITY wanted{};
  wanted.Group = static_cast<WORD>(group);
  wanted.Mask = ~KAFFINITY{0} >> (64 - size_of(group));
  SetThreadGroupAffinity(GetCurrentThread(), &wanted, nullptr);
}

// The function came with Windows 10's version 1607, and older import libraries lack it.
void name_this_thread() {
  using Function = HRESULT(WINAPI*)(HANDLE, const wchar_t*);
  const auto describe = std::bit_cast<Function>(
      GetProcAddress(GetModuleHandleW(L"kernel32.dll"), "SetThreadDescription"));
  if (describe != nullptr) describe(GetCurrentThread(), L"tilefold");
}

// The system lists a process's threads in the order of their starts.
DWORD first_thread() {
  HANDLE threads = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
  THREADENTRY32 thread{};
  thread.dwSize = sizeof thread;
  BOOL found = Thread32First(threads, &thread);
  while (found && thread.th32OwnerProcessID != GetCurrentProcessId()) {
    found = Thread32Next(threads, &thread);
  }
  CloseHandle(threads);
  return found ? thread.th32ThreadID : 0;
}

}  // namespace

std::thread start_thread(int index, std::function<void()> body) {
  HMODULE library = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     std::bit_cast<const wchar_t*>(&first_thread), &library);
  return std::thread([index, body = std::move(body)] {
    name_this_thread();
    move_to_group_of(index);
    body();
  });
}

bool is_main_thread() {
  return GetCurrentThreadId() == made_once([] { return first_thread(); });
}

int64_t process_id() { return GetCurrentProcessId(); }

// Windows wakes a thread on an idle CPU if there is one.
int current_cpu() { return -1; }
void leave_cpu(int /*wanted*/) {}

void on_fork(const ForkHandlers& /*handlers*/) {}

std::chrono::nanoseconds coarse_time() { return std::chrono::milliseconds(GetTickCount64()); }

// The C runtime's own copy of the environment misses what a host with another runtime has set.
std::string environment_variable(const char* name) {
  std::string value(GetEnvironmentVariableA(name, nullptr, 0), '\0');
  const DWORD length =
      GetEnvironmentVariableA(name, value.data(), static_cast<DWORD>(value.size()));
  value.resize(length < value.size() ? length : 0);
  return value;
}

bool has_raised_privileges() { return false; }

void write_log(std::string_view line) {
  DWORD written = 0;
  WriteFile(GetStdHandle(STD_ERROR_HANDLE), line.data(), static_cast<DWORD>(line.size()), &written,
            nullptr);
}

}  // namespace tilefold::impl::os
