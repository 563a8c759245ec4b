// The driver of local response normalisation.
#include <algorithm>
#include <cmath>

#include "cli/ops/core/common_layers.hpp"
#include "cli/ops/drivers.hpp"
#include "reference/lrn.hpp"

namespace tilefold::cli {
namespace {

constexpr std::array kLrnRegions = {NamedAlgorithm{"across", 0}, NamedAlgorithm{"within", 1}};

void read_lrn(ProblemReader& reader) {
  const Descriptor& descriptor = reader.descriptor;
  Problem& problem = reader.problem;
  reader.read_direction_without_weights();
  const int64_t size = descriptor.positive("ls", 5);
  const int64_t reach = (size - 1) / 2;  // As in oneDNN, an even window covers one element fewer.
  reader.read_algorithm();
  const bool within = problem.algorithm == 1;
  problem.lrn = {.size = size,
                 .before = reach,
                 .after = reach,
                 .within = within,
                 .alpha = descriptor.real("alpha", 1.0F / 8192),
                 .beta = descriptor.real("beta", 0.75F),
                 .k = descriptor.real("k", 1)};
  Shape shape = tensor_shape(descriptor);
  if (reader.settings.batch > 0) shape[0] = reader.settings.batch;
  problem.input =
      reader.fitted(format_of(shape, reader.types(1, "one type")[0], reader.settings.tag));
  problem.output = problem.input;
  reader.skip_if(!problem.input.is_float(), "LRN in integers");
  reader.skip_attributes("LRN");

  problem.saves_input = !problem.is_forward();
  for (size_t axis = within ? 2 : 1; axis < (within ? shape.size() : 2); ++axis) {
    problem.terms *= std::min(size, shape[axis]);
  }
}

Lrn lrn_of(const Problem& problem, const Parameters& /*parameters*/) {
  const LrnReference& lrn = problem.lrn;
  const LrnRegion region = lrn.within ? LrnRegion::within_channel : LrnRegion::across_channels;
  return Lrn(lrn.size, {lrn.alpha, lrn.beta, lrn.k, region, LrnConvention::onednn});
}

// Inputs lie within this of 0, which is far enough out that the window outweighs k.
float lrn_input_limit(const LrnReference& lrn) {
  return lrn.alpha > 0 && lrn.k > 0 ? 3 * std::sqrt(lrn.k / lrn.alpha) : 1;
}

Array::Draw lrn_input(const Problem& problem, Values values) {
  return nonzero_values(values, lrn_input_limit(problem.lrn));
}

std::vector<Truth> lrn_truths(const Problem& problem, const Data& data) {
  constexpr double kLrnL2 = 2e-6;
  const LrnReference& lrn = problem.lrn;
  // A uniform value has a mean square of a third of its limit's.
  const double limit = lrn_input_limit(lrn);
  const double factor = std::pow(lrn.k + lrn.alpha * limit * limit / 3, -lrn.beta);
  const double typical = (problem.is_forward() ? limit : 1) / std::sqrt(3.0) * factor;
  const Tolerance tolerance{kLrnL2, typical, {kOutlier * kLrnL2, kOutlier * kLrnL2 * typical}};

  // With its indexing, a term takes as long as several products.
  const int64_t cost = 8 * problem.terms;
  if (problem.is_forward()) {
    return {{[&](const Index& index) { return lrn.output(data.input.view(), index); }, cost,
             tolerance}};
  }
  return {
      {lrn.gradient(data.output.view(), data.saved_input.view()), cost * problem.terms, tolerance}};
}

}  // namespace

const Driver kLrn = {
    .name = "lrn",
    .keys = "mb ic id ih iw ls alpha beta k",
    .real_keys = "alpha beta k",
    .flags = "dir cfg alg tag mb",
    .algorithms = kLrnRegions,
    .read = read_lrn,
    .layer = construct<LayerWithGradient<Lrn, lrn_of>>,
    .input = lrn_input,
    .grad_output = [](const Problem&, Values values) { return nonzero_values(values); },
    .checked_on = [](const Problem&) { return Values::reals; },
    .truths = lrn_truths,
};

}  // namespace tilefold::cli
