#include "cli/activations.hpp"

#include <utility>

namespace tilefold::cli {

Step make_step(const Problem& problem, std::string plan, size_t input_floats, size_t output_floats,
               std::function<void(const Activations&)> run) {
  if (problem.direction.pass == TILEFOLD_FORWARD) {
    return {std::move(plan), input_floats, output_floats,
            [run = std::move(run)](float* read, float* written) {
              run({read, written});
            }};
  }
  // The forward pass's input follows the output's gradient, on a page of its own as if allocated.
  constexpr size_t kPage = 4096 / sizeof(float);
  const size_t second = (output_floats + kPage - 1) / kPage * kPage;
  if (problem.direction.pass == TILEFOLD_BACKWARD_WEIGHTS) {
    return {std::move(plan), second + input_floats, 0,
            [run = std::move(run), second](float* read, float*) {
              run({read + second, read});
            }};
  }
  return {std::move(plan), second + (problem.saves_input() ? input_floats : 0), input_floats,
          [run = std::move(run), second](float* read, float* written) {
            run({written, read, read + second});
          }};
}

}  // namespace tilefold::cli
