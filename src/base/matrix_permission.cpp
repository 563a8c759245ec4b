#include "base/matrix_permission.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

namespace tilefold::impl {
namespace {

enum class Answer { none, granted, refused };
std::atomic<Answer> first_answer = Answer::none;

// The numbers of arch_prctl, which older systems' headers lack.
constexpr int kGetSupported = 0x1021;
constexpr int kRequestPermission = 0x1023;
constexpr int kTileData = 18;

bool control_features([[maybe_unused]] int request, [[maybe_unused]] auto argument) {
#if defined(__x86_64__)
  return syscall(SYS_arch_prctl, request, argument) == 0;
#else
  return false;
#endif
}

}  // namespace

bool system_supports_matrices() {
  uint64_t features = 0;
  return control_features(kGetSupported, &features) && (features >> kTileData & 1) != 0;
}

// Linux refuses if a thread's signal stack has no room for the tiles.
bool may_use_matrices(const Target& target) {
  if (!target.matrices_need_permission) return true;
  if (Answer none = Answer::none; first_answer == none) {
    const bool granted = control_features(kRequestPermission, uint64_t{kTileData});
    first_answer.compare_exchange_strong(none, granted ? Answer::granted : Answer::refused);
  }
  return first_answer == Answer::granted;
}

bool were_matrices_refused() { return first_answer == Answer::refused; }

Cpu without_matrices(Cpu cpu) {
  cpu.target = cpu.target.without_matrices();
  cpu.tuning.avoids_bf16 = true;
  return cpu;
}

}  // namespace tilefold::impl
