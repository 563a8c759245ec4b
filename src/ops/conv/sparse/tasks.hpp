// The tasks of a direct plan for an input with many zeros, as after a ReLU. Each block counts its
// own, and takes the sparse GEMM or the dense one. The bits are the same either way.
#pragma once

#include "ops/conv/direct/blocks.hpp"
#include "ops/conv/direct/given_panels.hpp"
#include "ops/conv/sparse/blocks.hpp"
#include "ops/conv/sparse/sampler.hpp"

namespace tilefold::impl::conv {

class SparseTasks {
 public:
  // It keeps a reference to the problem.
  SparseTasks(const Problem& problem, const SparseScheme& scheme, const Cpu& cpu,
              ScratchLayout& layout);

  bool suit(const Pointers& pointers) const { return sampler_.accepts(pointers.input_data()); }

  void run(const Pointers& pointers, const Team& team, const Scratch& scratch,
           std::byte* shared) const;

 private:
  const Problem& problem_;
  Grid grid_;
  Panels panels_;
  int64_t bundle_;  // In panels.
  int64_t sweep_;   // In bundles.
  double most_share_;
  ZeroSampler sampler_;
  OutputStage dense_output_;
  DirectBlocks dense_;
  SparseBlocks sparse_;
  std::optional<GivenPanels> given_;
};

}  // namespace tilefold::impl::conv
