// An explanation describes a plan and says why it was chosen. `tilefold explain` prints it.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace tilefold::impl {

struct Description {
  std::string name;       // Short enough for a table: "direct gemm", "winograd F(4,3) fused".
  std::string details{};  // Its block sizes, on one line.
  double cycles = 0;      // The cost model's estimate, if it has one.
};

struct Explanation {
  Description plan{};
  std::string reason{};      // Why the plan was chosen, in a sentence or two.
  size_t scratch_bytes = 0;  // For all workers.

  // The rest is for convolutions.
  std::vector<Description> rivals{};  // The best scheme of each other kind, cheapest first.
  bool winograd = false;
  size_t packed_bytes = 0;     // Beside the layer's copy of the weights.
  double multiplications = 0;  // In the GEMMs of a Winograd plan whose layer holds the weights.
};

}  // namespace tilefold::impl
