#include "tests/network/pipelines.hpp"

#include "api/network.hpp"
#include "network/pipeline/cut.hpp"
#include "reference/random.hpp"

namespace tilefold::graphs {

Network& draw_pipelines(Network& network, uint64_t seed) {
  namespace inner = impl::network;
  const auto choose = [seed](std::span<const inner::Stage> stages, const impl::Cpu&, int workers) {
    reference::Random random = reference::Random::stream(seed, workers);
    impl::Point block;
    const bool takes_samples = random.below(8) == 0;
    for (int axis = 0; axis < impl::kAxes; ++axis) {
      block[axis] = stages.back().axes[axis].elements();
      const std::optional period = inner::period_of(stages, axis);
      if (!period || (takes_samples && axis != impl::kBatch)) continue;
      const int64_t periods = axis == impl::kBatch ? 1 + int{takes_samples} : 1 + random.below(4);
      block[axis] = std::min(block[axis], periods * period->length());
    }
    return inner::Blocking{block, static_cast<double>(stages.size() * stages.size())};
  };
  const_cast<tilefold_network*>(network.c_network())
      ->set_pipelining({[](const inner::View&, const impl::Cpu&) { return true; }, choose});
  return network;
}

Network& without_pipelines(Network& network) {
  const_cast<tilefold_network*>(network.c_network())
      ->set_pipelining({[](const impl::network::View&, const impl::Cpu&) { return false; }});
  return network;
}

}  // namespace tilefold::graphs
