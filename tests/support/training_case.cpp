#include "tests/support/training_case.hpp"

#include <cmath>

#include "base/thread_pool.hpp"
#include "tests/support/internal.hpp"

namespace tilefold::impl {

TrainingCase::TrainingCase(const CaseSpec& spec, Pass pass, const Cpu& cpu,
                           conv::Algorithm algorithm)
    : spec_(spec),
      pass_(pass),
      arena_(spec.guard_start),
      input_(arena_.make_tensor(spec.shape.input(), spec.input, spec.types.input)),
      weights_(arena_.make_tensor(spec.shape.weights(), spec.weights, spec.types.weights)),
      output_(arena_.make_tensor(spec.shape.output(), spec.output, spec.types.output)),
      layer_(to_shape(weights_.shape), settings_of(spec.shape, algorithm), cpu) {
  if (spec.bias && pass != Pass::backward_data) {
    bias_ = arena_.make_tensor({spec.shape.output_channels}, spec.weights, spec.types.bias);
  }
}

std::array<reference::View, 2> TrainingCase::factors() const {
  return {pass_ == Pass::backward_data ? output_ : input_,
          pass_ == Pass::backward_weights ? output_ : weights_};
}

std::vector<reference::View> TrainingCase::results() const {
  if (pass_ != Pass::backward_weights) return {pass_ == Pass::forward ? output_ : input_};
  return bias_.data != nullptr ? std::vector{weights_, bias_} : std::vector{weights_};
}

Call TrainingCase::call(int workers) const {
  Executor executor = default_executor();
  executor.workers = workers;
  const auto bias = bias_.data != nullptr ? std::optional(arena_.tensor_of(bias_)) : std::nullopt;
  return {.pass = pass_,
          .input = arena_.tensor_of(input_),
          .output = arena_.tensor_of(output_),
          .weights = arena_.tensor_of(weights_),
          .bias = bias,
          .resources = {executor}};
}

std::vector<double> TrainingCase::run(const std::function<void()>& compute) const {
  for (const reference::View& factor : factors()) arena_.store(factor);
  if (pass_ == Pass::forward && bias_.data != nullptr) arena_.store(bias_);
  for (const reference::View& result : results()) arena_.poison(result);
  compute();
  std::vector<double> values;
  for (const reference::View& result : results()) arena_.harvest(result, values);
  return values;
}

std::vector<double> TrainingCase::run(int workers) const {
  return run([&] { layer_.run(call(workers)); });
}

std::vector<double> TrainingCase::run(const conv::ConvPlan& plan, int workers) const {
  const reference::GuardedBuffer scratch(plan.scratch().bytes());
  Call arguments = call(workers);
  arguments.resources.scratch = scratch.bytes();
  return run([&] {
    gave_up_ = !layer_.run_with(plan, arguments);
    if (gave_up_ && pass_ != Pass::backward_weights) {
      throw std::runtime_error("the plan gave up: " + spec_.text());
    }
    zero_channel_padding(arena_.tensor_of(results()[0]));  // It is not a plan's job.
    if (!scratch.margin_intact()) {
      throw std::runtime_error("a write outside the scratch: " + spec_.text());
    }
  });
}

std::vector<double> TrainingCase::exact_results() const {
  std::vector<double> exact;
  const reference::ConvShape& shape = spec_.shape;
  reference::for_each_index(results()[0].shape, [&](const reference::Index& i) {
    if (pass_ == Pass::forward) {
      exact.push_back(reference::conv_output(shape, input_, weights_, i) +
                      (bias_.data != nullptr ? bias_[{i[1]}] : 0));
    } else {
      exact.push_back(pass_ == Pass::backward_data
                          ? reference::data_gradient(shape, output_, weights_, i)
                          : reference::weight_gradient(shape, output_, input_, i));
    }
  });
  for (int64_t channel = 0; results().size() > 1 && channel < shape.output_channels; ++channel) {
    exact.push_back(reference::bias_gradient(output_, channel));
  }
  return exact;
}

std::string TrainingCase::fault(const std::vector<double>& results, bool is_winograd) const {
  if (exact_.empty()) exact_ = exact_results();
  const int64_t terms = pass_ == Pass::backward_weights ? spec_.shape.windows()
                                                        : reference::element_count(weights_.shape) /
                                                              this->results()[0].shape[1];
  const double slack = is_winograd ? winograd_slack(terms) : 0;
  const Tensor first = arena_.tensor_of(this->results()[0]);
  const auto first_count = static_cast<size_t>(first.shape.elements());
  for (size_t i = 0; i < exact_.size(); ++i) {
    const Type type = i < first_count ? first.type : spec_.types.bias;
    if (admits(reference::Expected::around(exact_[i], slack), type, results.at(i))) continue;
    return concat("pass ", int(pass_), ": result ", i, " is ", std::to_string(results[i]), ", not ",
                  std::to_string(exact_[i]), ": ", spec_.text());
  }
  return "";
}

}  // namespace tilefold::impl
