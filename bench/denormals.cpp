// Times layers with denormal weights, which weight decay can leave in a trained model, beside
// ordinary weights and beside oneDNN. The arguments are forward f32 problems of `tilefold bench`.
#include <fmt/format.h>

#include <exception>

#include "cli/arguments.hpp"
#include "cli/bench/peer.hpp"
#include "cli/ops/core/layer.hpp"
#include "tilefold/tilefold.hpp"

namespace tilefold::cli {
namespace {

Side ours(const Problem& problem, const Data& data) {
  const std::shared_ptr<const Layer> layer = make_layer(problem, data.parameters);
  return {make_step(problem, "", problem.input.bytes(), problem.output.bytes(),
                    [layer](const Activations& tensors) { layer->run(tensors, {}); })};
}

void compare(const Problem& problem, const Options& options) {
  const Data ordinary(problem, Values::reals, Memory::aligned);
  Parameters tiny = ordinary.parameters;
  tiny.weights = Array(problem.weights, Memory::aligned, 1,
                       [](const Index&, Random& random) { return 1e-42 * random.real(); });
  const Data denormal(problem, Values::reals, Memory::aligned, tiny);
  const std::optional<PeerLayer> peer = make_peer_layer(problem, denormal, PeerLayout::its_choice);
  if (!peer) throw std::runtime_error("oneDNN cannot run " + problem.text());

  const auto samples =
      time_sides({ours(problem, denormal), ours(problem, ordinary), {peer->step}},
                 {options.ms_per_problem, options.fixed_runs}, [](size_t, size_t) {});
  fmt::print("{:.3f} ms, {:.3f} with ordinary weights, {:.3f} by oneDNN: {}\n",
             median(samples[0][0]), median(samples[1][0]), median(samples[2][0]), problem.text());
}

}  // namespace
}  // namespace tilefold::cli

int main(int argc, char** argv) try {
  using namespace tilefold;
  const cli::Request request = cli::read_arguments(std::vector<std::string>(argv + 1, argv + argc));
  set_num_threads(1);
  cli::start_peer(1);
  for (const cli::Problem& problem : request.problems) cli::compare(problem, request.options);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
