#include "cli/layer.hpp"

namespace tilefold::cli {

std::unique_ptr<Layer> make_layer(const Problem& problem, const Parameters& parameters) {
  return problem.operation == Operation::lrn ? make_lrn_layer(problem)
                                             : make_conv_layer(problem, parameters);
}

inspect::Explanation explain_problem(const Problem& problem) {
  return make_layer(problem, Parameters(problem, Values::integers, Memory::aligned))->explain();
}

}  // namespace tilefold::cli
