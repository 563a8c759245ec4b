#include "jit/registers.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <stdexcept>

namespace tilefold::impl::jit {
namespace {

template <class Visit>
void for_each_value(const Instruction& instruction, const Visit& visit) {
  for (const Source& source : instruction.sources) {
    if (source.is_value()) visit(source.id);
  }
  if (instruction.base != kNoValue) visit(instruction.base);
  if (instruction.result != kNoValue) visit(instruction.result);
}

}  // namespace

Registers::Registers(const Program& program, uint32_t integers, uint32_t vectors,
                     int arguments_register)
    : program_(program),
      homes_(program.values),
      free_{integers & ~(1U << arguments_register), vectors} {
  homes_[Program::kArguments].index = arguments_register;
  find_last_uses();
}

void Registers::find_last_uses() {
  struct Loop {
    int first_inner_value;
    std::vector<int> outer_values;  // Needed again by the next iteration.
  };
  std::vector<Loop> loops;
  int values_so_far = 1;
  int position = 0;
  for (const Instruction& instruction : program_.instructions) {
    for_each_value(instruction, [&](int value) {
      homes_[value].last_use = position;
      values_so_far = std::max(values_so_far, value + 1);
      for (Loop& loop : loops) {
        if (value >= loop.first_inner_value) continue;
        loop.outer_values.push_back(value);
        break;
      }
    });
    if (instruction.op == Op::loop) loops.push_back({values_so_far, {}});
    if (ends_loop(instruction.op)) {
      for (const int value : loops.back().outer_values) homes_[value].last_use = position;
      dying_at_loop_end_.push_back(std::move(loops.back().outer_values));
      loops.pop_back();
    }
    ++position;
  }
}

bool Registers::expendable(const Source& source) const {
  if (!source.is_value()) return false;
  const int result = program_.instructions[position_].result;
  if (of(result) >= 0) return source.id == result;
  return homes_[source.id].last_use == position_;
}

int Registers::take(Bank bank, int index) {
  if (index == std::numeric_limits<uint32_t>::digits) {
    throw std::logic_error("a kernel needs more registers than there are");
  }
  free(bank) &= ~(1U << index);
  return index;
}

int Registers::result(Bank bank, std::initializer_list<Source> reusable) {
  Home& home = homes_[program_.instructions[position_].result];
  if (home.index >= 0) return home.index;
  home.bank = bank;
  for (const Source& source : reusable) {
    if (!expendable(source)) continue;
    homes_[source.id].last_use = -1;  // Its register is not to be freed.
    return home.index = of(source.id);
  }
  return home.index = take(bank, std::countr_zero(free(bank)));
}

int Registers::temporary(Bank bank) {
  const int index = std::countr_zero(free(bank));
  borrow(bank, index);
  return index;
}

void Registers::borrow(Bank bank, int index) {
  borrowed_[static_cast<int>(bank)] |= 1U << take(bank, index);
}

void Registers::next() {
  const auto free_if_dead = [this](int value) {
    const Home& home = homes_[value];
    if (home.last_use == position_) free(home.bank) |= 1U << home.index;
  };
  const Instruction& instruction = program_.instructions[position_];
  for_each_value(instruction, free_if_dead);
  if (ends_loop(instruction.op)) {
    std::ranges::for_each(dying_at_loop_end_[loops_ended_++], free_if_dead);
  }
  for (size_t bank = 0; bank < free_.size(); ++bank) free_[bank] |= borrowed_[bank];
  borrowed_ = {};
  ++position_;
}

}  // namespace tilefold::impl::jit
