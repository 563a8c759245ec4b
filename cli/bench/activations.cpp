#include "cli/bench/activations.hpp"

#include <utility>

namespace tilefold::cli {

Step make_step(const Problem& problem, std::string plan, size_t input_bytes, size_t output_bytes,
               std::function<void(const Activations&)> run) {
  if (problem.is_forward()) {
    return {std::move(plan), input_bytes, output_bytes,
            [run = std::move(run)](std::byte* read, std::byte* written) {
              run({read, written});
            },
            problem.zeros};
  }
  // A gradient may read two tensors from the one input buffer. The forward pass's input follows the
  // output's gradient, and starts on a new page as if it were allocated separately.
  constexpr size_t kPage = 4096;
  const size_t second = (output_bytes + kPage - 1) / kPage * kPage;
  if (problem.direction.pass == TILEFOLD_BACKWARD_WEIGHTS) {
    return {std::move(plan), second + input_bytes, 0,
            [run = std::move(run), second](std::byte* read, std::byte*) {
              run({read + second, read});
            },
            problem.zeros};
  }
  return {std::move(plan), second + (problem.saves_input ? input_bytes : 0), input_bytes,
          [run = std::move(run), second](std::byte* read, std::byte* written) {
            run({written, read, read + second});
          },
          problem.zeros};
}

}  // namespace tilefold::cli
