// Times layers on a scan whose outer two thirds are exact zeros, beside ordinary data. The scan
// costs more because Winograd must correct the tiles along the surface of the body in its middle.
// The arguments are the problems of `tilefold bench`.
#include <fmt/format.h>

#include <exception>
#include <numbers>

#include "cli/arguments.hpp"
#include "cli/bench/timing.hpp"
#include "cli/ops/core/layer.hpp"
#include "tilefold/tilefold.hpp"

namespace tilefold::cli {
namespace {

// The body is a ball in the middle that fills a third of the image.
bool is_in_body(const Index& index, const Shape& shape) {
  constexpr std::array kUnitBalls{2.0, std::numbers::pi, 4 * std::numbers::pi / 3};
  const size_t axes = shape.size() - 2;
  double squares = 0;
  for (size_t axis = 2; axis < shape.size(); ++axis) {
    squares += std::pow((double(index[axis]) + 0.5) / double(shape[axis]) - 0.5, 2);
  }
  return kUnitBalls.at(axes - 1) * std::pow(squares, double(axes) / 2) < 1.0 / 3;
}

Side side_on(const Problem& problem, const std::shared_ptr<const Layer>& layer, bool has_blanks) {
  const auto image = [&](const Format& format, uint64_t seed) {
    return Array(format, Memory::aligned, seed, [&](const Index& index, Random& random) {
      return !has_blanks || is_in_body(index, format.shape) ? random.real() : 0;
    });
  };
  const Array input = image(problem.input, 1);
  const Array output = image(problem.output, 2);
  return {{.plan = "", .run = [=](std::byte* /*shared_input*/, std::byte* /*shared_output*/) {
             layer->run({input.data(), output.data()}, {});
           }}};
}

}  // namespace
}  // namespace tilefold::cli

int main(int argc, char** argv) try {
  using namespace tilefold::cli;
  const Request request = read_arguments(std::vector<std::string>(argv + 1, argv + argc));
  tilefold::set_num_threads(1);
  std::array<double, 2> totals{};
  for (const Problem& problem : request.problems) {
    const std::shared_ptr<const Layer> layer =
        make_layer(problem, Parameters(problem, Values::reals, Memory::aligned));
    const auto samples = time_sides({side_on(problem, layer, true), side_on(problem, layer, false)},
                                    {request.options.ms_per_problem, request.options.fixed_runs},
                                    [](size_t, size_t) {});
    const std::array times{median(samples[0][0]), median(samples[1][0])};
    fmt::print("{:.3f} ms, {:.3f} on ordinary data: {}\n", times[0], times[1], problem.text());
    for (size_t i = 0; i < totals.size(); ++i) totals[i] += times[i] * double(problem.repeats);
  }
  fmt::print("{:.3f} ms, {:.3f} on ordinary data: all\n", totals[0], totals[1]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
