#include "ops/conv/weights/layer_weights.hpp"

#include <map>

#include "base/matrix_permission.hpp"
#include "ops/conv/planning/menu.hpp"
#include "ops/conv/weights/handmade.hpp"
#include "ops/conv/winograd/error_bound.hpp"
#include "ops/core/tiny_data.hpp"

namespace tilefold::impl::conv {
namespace {

Type checked_type(const Tensor& weights) {
  require_unblocked(weights, "the weight tensor");
  if (is_integer(weights.type) && weights.type != Type::s8) {
    refuse("the weights are ", weights.type, ", but they must be f32, bf16, f16 or s8");
  }
  return weights.type;
}

// int8 weights are kept only in the form that their kernels read, so whether the system permits
// matrix instructions must be settled before they are packed.
Cpu cpu_for_weights(const Problem& base, const Cpu& cpu) {
  const bool is_refused = base.is_int8() && choose_kind(base, cpu.target).uses_matrices &&
                          !may_use_matrices(cpu.target);
  return is_refused ? without_matrices(cpu) : cpu;
}

// The live weights that may be shared, by their settings and a hash of their values.
using Registry = std::map<std::string, std::weak_ptr<LayerWeights>>;

Registry& registry() {
  return made_once([] { return Registry(); });
}

// Weights that take their entry out of the registry as they go.
struct RegisteredWeights : LayerWeights {
  using LayerWeights::LayerWeights;

  ~RegisteredWeights() {
    if (entries == nullptr) return;
    const std::lock_guard lock(ForkSafeLocks::global().quick);
    const auto entry = entries->find(key);
    if (entry != entries->end() && entry->second.expired()) entries->erase(entry);
  }

  Registry* entries = nullptr;
  std::string key;
};

}  // namespace

LayerWeights::LayerWeights(const Tensor& weights, const Settings& settings, const Cpu& cpu)
    : geometry_(weights.shape, settings),
      base_(geometry_.base_problem(Pass::forward, checked_type(weights))),
      cpu_(cpu_for_weights(base_, cpu)),
      packed_(weights, geometry_, base_, cpu_) {
  if (!base_.is_int8() && !reason_to_stay_direct(geometry_, base_, cpu_)) {
    input_weights_.resize(base_.input_channels());
  }
  const KernelFloatMode mode;
  study(weights);
}

void LayerWeights::replace(const Tensor& weights, const Resources& resources,
                           const std::function<void()>& finish) {
  const auto study_and_finish = [&] {
    study(weights);
    finish();
  };
  packed_.replace(weights, resources, std::cref(study_and_finish));  // A copy would be allocated.
}

// int8 needs nothing for choosing and checking Winograd, since it is exact by any algorithm.
void LayerWeights::study(const Tensor& weights) {
  size_ = size_of_factor(weights);
  if (input_weights_.empty()) return;
  const WeightLayout layout = geometry_.layout_of(weights, Pass::forward);
  look_handmade_ = geometry_.settings().algorithm != Algorithm::winograd &&
                   are_handmade(weights.data, layout, base_);
  weigh_inputs(weights.data, layout, base_, {0, base_.input_channels()}, input_weights_.data());
}

std::shared_ptr<LayerWeights> share_weights(const Tensor& weights, const Settings& settings,
                                            const Cpu& cpu) {
  const auto made = std::make_shared<RegisteredWeights>(weights, settings, cpu);
  const std::string_view bytes = made->packed().bytes();
  made->key = Signature(weights.shape, weights.type, settings.stride, settings.dilation,
                        settings.transposed, settings.groups, settings.algorithm, made->cpu(),
                        std::hash<std::string_view>()(bytes))
                  .bytes();
  made->entries = &registry();
  std::shared_ptr<LayerWeights> earlier;
  {
    const std::lock_guard lock(ForkSafeLocks::global().quick);
    std::weak_ptr<LayerWeights>& entry = (*made->entries)[made->key];
    earlier = entry.lock();
    if (!earlier) entry = made;
  }
  return earlier && earlier->packed().bytes() == bytes ? earlier : made;
}

}  // namespace tilefold::impl::conv
