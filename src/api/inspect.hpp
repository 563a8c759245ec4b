// What the tilefold command may know of the library's insides. Not installed, not exported.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "tilefold/tilefold.h"

namespace tilefold::inspect {

struct Machine {
  std::string cpu_name;
  std::string isa;           // In use.
  std::string best_isa;      // What the CPU offers; TILEFOLD_ISA may cap it.
  bool interpreted = false;  // No native back end is in use: correct, but slow.
  int lanes = 0;             // f32 values in a vector.
  size_t l1_bytes = 0;
  size_t l2_bytes = 0;
  size_t l3_bytes = 0;
};

Machine machine();

struct Candidate {
  std::string name;     // Short enough for a table: "direct gemm", "winograd F(4,3) fused".
  std::string details;  // Its block sizes, on one line.
  double cycles = 0;    // The cost model's estimate.
};

struct Explanation {
  Candidate plan;
  bool winograd = false;
  std::vector<Candidate> rivals;  // The best of each other kind, cheapest first.
  std::string reason;             // Why the plan won, in a sentence or two.
  size_t scratch_bytes = 0;       // For all workers.
  size_t packed_bytes = 0;        // Beside the layer's copy of the weights.
  double multiplications = 0;     // In the GEMMs of a Conv's Winograd plan; otherwise 0.
};

// The plan that tilefold_conv_run would use. Data pointers are not used. Throws std::exception.
Explanation explain(const tilefold_conv* conv, const tilefold_tensor* input,
                    const tilefold_tensor* output, const tilefold_call* call);

// Likewise for tilefold_training_conv_run.
Explanation explain(const tilefold_training_conv* conv, int32_t pass, const tilefold_tensor* input,
                    const tilefold_tensor* weights, const tilefold_tensor* bias,
                    const tilefold_tensor* output, const tilefold_call* call);

// Likewise for tilefold_lrn_run.
Explanation explain(const tilefold_lrn* lrn, int32_t pass, const tilefold_tensor* input,
                    const tilefold_tensor* grad_output, const tilefold_tensor* result,
                    const tilefold_call* call);

// Likewise for tilefold_pool_run.
Explanation explain(const tilefold_pool* pool, int32_t pass, const tilefold_tensor* input,
                    const tilefold_tensor* grad_output, const tilefold_tensor* result,
                    const tilefold_call* call);

}  // namespace tilefold::inspect
