// One pass of a convolution for training, and the reference's verdict on its results.
#pragma once

#include "ops/conv/training.hpp"
#include "tests/support/case.hpp"

namespace tilefold::impl {

class TrainingCase {
 public:
  // The spec's post-ops are left out. The data may be changed before a run.
  TrainingCase(const CaseSpec& spec, Pass pass, const Cpu& cpu,
               conv::Algorithm algorithm = conv::Algorithm::automatic);

  // The two tensors that the pass multiplies.
  std::array<reference::View, 2> factors() const;
  const reference::View& bias() const { return bias_; }
  std::vector<reference::View> results() const;
  Type type_of(const reference::View& tensor) const { return arena_.tensor_of(tensor).type; }

  const conv::TrainingLayer& layer() const { return layer_; }
  Call call(int workers) const;

  // These give the results in logical order, the bias gradient last.
  std::vector<double> run(int workers) const;
  std::vector<double> run(const conv::ConvPlan& plan, int workers) const;

  // Whether the last plan doubted its weight gradient, as it does for a tap that is 0 by chance.
  bool gave_up() const { return gave_up_; }

  std::vector<double> exact_results() const;

  // Describes the first result that is wrong, if any is.
  std::string fault(const std::vector<double>& results, bool is_winograd) const;

 private:
  std::vector<double> run(const std::function<void()>& compute) const;

  CaseSpec spec_;
  Pass pass_;
  Arena arena_;
  reference::View input_;
  reference::View weights_;
  reference::View bias_;
  reference::View output_;
  conv::TrainingLayer layer_;
  mutable std::vector<double> exact_;
  mutable bool gave_up_ = false;
};

}  // namespace tilefold::impl
