#include "base/matrix_permission.hpp"

#include <atomic>

#include "base/os.hpp"

namespace tilefold::impl {
namespace {

enum class Answer { none, granted, refused };
std::atomic<Answer> first_answer = Answer::none;

}  // namespace

bool may_use_matrices(const Target& target) {
  if (!target.matrices_need_permission) return true;
  if (Answer none = Answer::none; first_answer == none) {
    const bool granted = os::request_matrices();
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
