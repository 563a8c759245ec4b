#include "jit/overlap.hpp"

#include <algorithm>
#include <set>

#include "base/arithmetic.hpp"

namespace tilefold::impl::jit {
namespace {

// Gives the most values that live at once in a program without loops or branches.
int64_t most_live_values(const Program& program) {
  std::set<int> live;
  int64_t most = 0;
  for (auto now = program.instructions.rbegin(); now != program.instructions.rend(); ++now) {
    live.erase(now->result);
    for (const Source& source : now->sources) {
      if (source.is_value()) live.insert(source.id);
    }
    most = std::max<int64_t>(most, std::ssize(live));
  }
  return most;
}

// It records the formula once aside, to see what that needs.
int64_t most_at_once(const Target& target, int spare_registers,
                     const std::function<Vec(Vec)>& formula) {
  constexpr int kTemporaries = 3;  // A back end takes no more for one instruction.
  Builder aside(target);
  formula(aside.variable(0.F));
  const Program program = aside.finish();
  const auto is_control = [](Op op) { return Op::loop <= op && op <= Op::end_if; };
  if (std::ranges::any_of(program.instructions, is_control, &Instruction::op)) return 1;
  return (spare_registers - kTemporaries) / std::max<int64_t>(most_live_values(program) - 1, 1);
}

}  // namespace

void apply_overlapped(Builder& k, std::span<Vec> values, int spare_registers,
                      const std::function<Vec(Vec)>& formula) {
  const int64_t count = std::ssize(values);
  const int64_t at_once = even_block(count, most_at_once(k.target(), spare_registers, formula));
  for (int64_t first = 0; first < count; first += at_once) {
    k.interleave(static_cast<int>(std::min(at_once, count - first)),
                 [&](int i) { values[first + i] = formula(values[first + i]); });
  }
}

}  // namespace tilefold::impl::jit
