// Says which algorithms and Winograd tiles the planner may choose from.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/cpu.hpp"
#include "ops/conv/geometry.hpp"
#include "ops/conv/planning/scheme.hpp"

namespace tilefold::impl::conv {

constexpr int kMostTiles = 3;  // A layer keeps transformed weights for so many.

// The arithmetic that a layer may use.
struct Menu {
  bool direct = true;
  std::vector<Tile> tiles;
};

// Says why Winograd is not on the menu for a problem with these channels and post-ops, if it is
// not.
std::optional<std::string> reason_to_stay_direct(const Geometry& geometry, const Problem& problem,
                                                 const Cpu& cpu);

// Gives how many inputs a group of a floating-point problem may have, for the promised error.
int64_t most_inputs(const Problem& problem, const Tile& tile);

// Whether the tile keeps the promised error, which for int8 is none.
bool is_accurate(const Problem& problem, const Tile& tile);

// Whether its tables, and the planes of the smallest block, keep within the bounds on scratch.
bool is_affordable(const Problem& problem, const Tile& tile);

std::vector<Tile> legal_tiles(const Problem& problem);  // They are accurate and affordable.

// Gives the menu of a plan that transforms its weights in each call, and so may take any tile.
Menu full_menu(const Geometry& geometry, const Problem& problem, const Cpu& cpu);

// Gives the few tiles whose transformed weights serve a range of image sizes best and
// together fit in `max_bytes`. Fixing them once means that nothing is ever evicted, and that no
// result depends on which shapes came before. The problem is a layer's base problem.
std::vector<Tile> choose_tiles(const Problem& problem, const Cpu& cpu, int64_t max_bytes,
                               bool direct_too);

}  // namespace tilefold::impl::conv
