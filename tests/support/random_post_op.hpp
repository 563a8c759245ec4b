// Draws post-ops from their table, so that the property tests meet a new one at once.
#pragma once

#include <vector>

#include "tests/support/property.hpp"
#include "tilefold/cpp/post_op_table.hpp"

namespace tilefold::impl {

inline tilefold::detail::PostOpKind draw_post_op_kind(bool with_operand) {
  std::vector<tilefold::detail::PostOpKind> kinds;
  for (const auto& row : tilefold::detail::kPostOpTable) {
    if (takes_operand(row.kind) == with_operand) kinds.push_back(row.kind);
  }
  return kinds[draw(0, std::ssize(kinds) - 1)];
}

}  // namespace tilefold::impl
