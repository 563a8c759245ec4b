// Planning is a pure function of the problem and a description of the CPU.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/cpu.hpp"
#include "ops/conv/geometry.hpp"
#include "ops/conv/plan.hpp"

namespace tilefold::impl::conv {

// The arithmetic that a layer may use.
struct Menu {
  bool direct = true;
  std::vector<Tile> tiles;
};

// Why Winograd is not on the menu for a problem with these channels and post-ops, if it is not.
std::optional<std::string> reason_to_stay_direct(const Geometry& geometry, const Problem& problem,
                                                 const Cpu& cpu);

// About this many pixels: whole rows if they fit, then whole planes, and so on. Part of a row is
// whole tiles.
Point block_of_about(int64_t pixels, const Point& extents, int64_t tile_pixels);

// The tiles that are accurate enough for these weights, smallest first.
std::vector<Tile> accurate_tiles(const Problem& problem);

// The one or two tiles whose transformed weights serve a range of image sizes best and together fit
// in `max_bytes`. Fixing them once means that nothing is ever evicted, and that no result depends
// on which shapes came before. Only the problem's channel counts matter.
std::vector<Tile> choose_tiles(const Problem& problem, const Cpu& cpu, int64_t max_bytes,
                               bool direct_too);

// Every legal plan that the planner considers, with its cost.
std::vector<Plan> candidate_plans(const Problem& problem, const Menu& menu, const Cpu& cpu,
                                  int workers);

// The arithmetic is chosen as for one worker and channels-last tensors, so that neither the thread
// count nor a layout changes the results' bits. Those then choose the blocks and the schedule.
Plan choose_plan(const Problem& problem, const Menu& menu, const Cpu& cpu, int workers);

// Scratch that suffices at any batch size, unless the smallest blocks need more.
int64_t scratch_allowance(const Problem& problem, const Menu& menu, const Cpu& cpu, int workers);

}  // namespace tilefold::impl::conv
