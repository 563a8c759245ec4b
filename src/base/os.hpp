// All that the library asks of the operating system beyond standard C++. Each system implements it
// in a folder under os/, and posix/ has what Linux and macOS share. No other file under src/ may
// include a system header, which the lint stage checks.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <thread>

namespace tilefold::impl::os {

// ---- Memory ----

int64_t page_bytes();

// Asks for huge pages behind this memory. The system may ignore that.
void prefer_huge_pages(void* start, size_t bytes);

// Copies machine code to new pages, which are executable and never writable at the same time.
// On Windows, the code ends with its entry for the table by which stacks are unwound.
// Throws std::bad_alloc, or std::system_error if the system forbids generated code.
std::span<uint8_t> map_code(std::span<const uint8_t> code);
void unmap_code(std::span<uint8_t> code);

// Frees the memory of mapped code, but keeps its addresses from being used again.
void retire_code(std::span<uint8_t> code);

// Tells the system's profiler that this code is called tilefold::file::function.
void name_code(std::span<const uint8_t> code, std::string_view file, std::string_view function);

// ---- The process and its threads ----

// Starts a thread named "tilefold" that takes none of the signals sent to the process. The host may
// have blocked those in all its own threads, in order to wait for them in one. `index` is its
// place in a team whose first member is this thread. On Windows, the library then stays loaded.
std::thread start_thread(int index, std::function<void()> body);

// Whether this is the thread with which the process began, or the one that forked it.
bool is_main_thread();
int64_t process_id();

// Gives the CPU that this thread runs on, or a negative number if that is not known.
int current_cpu();

// Moves this thread to another of the CPUs that it may use, if those are at least `wanted`. It may
// use the same CPUs afterwards.
void leave_cpu(int wanted);

// The functions to call around every fork. Any of them may be null.
struct ForkHandlers {
  void (*before)() = nullptr;
  void (*in_parent)() = nullptr;
  void (*in_child)() = nullptr;
};
void on_fork(const ForkHandlers& handlers);

// Reads a monotonic clock that takes a few nanoseconds to read, and is right to a few milliseconds.
std::chrono::nanoseconds coarse_time();

// Returns an empty text if the variable is not set.
std::string environment_variable(const char* name);

// Whether the process has more rights than the user who chose its environment, as with setuid.
bool has_raised_privileges();

// Writes to standard error in one piece, so that the lines of different threads stay whole.
void write_log(std::string_view line);

// ---- The machine ----

std::string cpu_name();

// Counts the CPUs that this process may use, by its affinity and its quota. There is at least one.
// Little cores are left out, since a call would wait for their last tasks.
int usable_cpus();

// The bytes of the L1, L2 and L3 data caches, with 0 for one that is not known.
using CacheSizes = std::array<int64_t, 3>;

// Gives the caches of the fastest CPU that this thread may run on, or of the first such.
CacheSizes cache_sizes();

// Whether the system could allow this process to use AMX. This asks for no permission.
bool supports_matrices();

// Asks for that permission, and returns whether it was granted.
bool request_matrices();

struct ArmFeatures {
  bool dot = false;
  bool i8mm = false;
  bool bf16 = false;
};
ArmFeatures arm_features();

// Gives the MIDR register of that fastest CPU, or 0.
uint32_t arm_core_id();

}  // namespace tilefold::impl::os
