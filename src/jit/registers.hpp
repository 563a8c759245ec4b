// Allocates registers by linear scan, while a back end walks the program.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "jit/program.hpp"

namespace tilefold::impl::jit {

enum class Bank { integer, vector };

class Registers {
 public:
  // The masks have a bit for each register that may be handed out.
  Registers(const Program& program, uint32_t integers, uint32_t vectors, int arguments_register);

  int of(int value) const { return homes_[value].index; }

  // Whether the current instruction may overwrite this source.
  bool expendable(const Source& source) const;

  // Gives the register for the current instruction's result: that of one of `reusable` if it is
  // expendable, else one that no source is in.
  int result(Bank bank, std::initializer_list<Source> reusable = {});

  // Gives a register for the current instruction alone.
  int temporary(Bank bank);

  // Takes this one in the same way. It must be free, or taken for the current instruction.
  void borrow(Bank bank, int index);
  bool is_free(Bank bank, int index) const {
    return (free_[static_cast<int>(bank)] >> index & 1) != 0;
  }

  // Frees what the current instruction used last, and moves to the next.
  void next();

 private:
  struct Home {
    Bank bank = Bank::integer;
    int index = -1;
    int last_use = -1;
  };

  void find_last_uses();
  int take(Bank bank, int index);  // An index past the last says that none is free.
  uint32_t& free(Bank bank) { return free_[static_cast<int>(bank)]; }

  const Program& program_;
  std::vector<Home> homes_;
  std::vector<std::vector<int>> dying_at_loop_end_;  // In the order of the loops' ends.
  std::array<uint32_t, 2> free_;
  std::array<uint32_t, 2> borrowed_{};
  int position_ = 0;
  int loops_ended_ = 0;
};

}  // namespace tilefold::impl::jit
