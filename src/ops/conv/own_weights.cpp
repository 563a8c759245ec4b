#include "ops/conv/own_weights.hpp"

namespace tilefold::impl::conv {

OwnWeights::OwnWeights(const Tensor& weights, const Geometry& geometry, const Panels& panels,
                       const Target& target)
    : geometry_(geometry),
      panels_(panels),
      target_(target),
      depth_(weights.shape.elements() / panels.channels),
      packed_(capped_product(depth_, panels.total_width()) * kFloatBytes) {
  // Fewer weights than this are copied sooner than a kernel is generated for them.
  constexpr int64_t kWorthAKernel = 1 << 16;
  const Packer pack(
      geometry.layout_of(weights, Pass::forward), panels, panels.group_inputs, Packer::Way::pack,
      weights.shape.elements() >= kWorthAKernel ? std::optional(target) : std::nullopt);
  for (int64_t index = 0; index < panels.count(); ++index) {
    const Panel panel = panels[index];
    pack(weights.data, panel, {0, panels.group_inputs}, piece(panel).data());
    finite_ = finite_ && all_finite(piece(panel));
  }
}

std::span<float> OwnWeights::piece(const Panel& panel) const {
  return {packed_.floats() + panel.column * depth_, size_t(panel.width * depth_)};
}

void OwnWeights::transform(const Form& form, int64_t index) const {
  const Panel panel = panels_[index];
  form.transform(piece(panel).data(), panel, panels_.group_inputs,
                 form.planes.floats() + transformed_offset(panels_, form.tile, index));
}

const float* OwnWeights::find(Tile tile) const {
  const std::lock_guard lock(locks_.quick);
  const auto form = std::ranges::find(forms_, tile, &Form::tile);
  return form != forms_.end() ? form->planes.floats() : nullptr;
}

const float* OwnWeights::transformed(Tile tile) const {
  if (const float* planes = find(tile)) return planes;
  const std::lock_guard making(locks_.slow);
  if (const float* planes = find(tile)) return planes;
  const KernelFloatMode mode;
  Form form{tile,
            {panels_, tile, panels_.group_inputs, panels_.group_inputs, target_},
            Buffer(transformed_weight_bytes(panels_, tile))};
  for (int64_t index = 0; index < panels_.count(); ++index) transform(form, index);
  const std::lock_guard lock(locks_.quick);
  return forms_.emplace_back(std::move(form)).planes.floats();
}

void OwnWeights::replace(const Tensor& weights, const Resources& resources) {
  const int workers = resources.executor.workers;
  const auto repacking =
      repackings_.find({.tensors = {&weights, 1}, .workers = workers}, Keep::while_recent, [&] {
        constexpr int64_t kLeastWeightsEach = 1 << 14;
        const int64_t worth =
            std::min(panels_.count(), ceil_div(weights.shape.elements(), kLeastWeightsEach));
        return Repacking{{geometry_.layout_of(weights, Pass::forward), panels_,
                          panels_.group_inputs, Packer::Way::pack, target_},
                         FiniteCheck(target_),
                         Workspace(static_cast<int>(std::min<int64_t>(workers, worth)))};
      });
  std::atomic<bool> finite = true;
  repacking->space.use(resources, [&](const Team& team, std::byte* /*shared*/) {
    team.run(panels_.count(), [&](int /*worker*/, Team::Tasks tasks) {
      for (int64_t index = 0; tasks.take(index);) {
        const Panel panel = panels_[index];
        repacking->pack(weights.data, panel, {0, panels_.group_inputs}, piece(panel).data());
        if (!repacking->is_finite(piece(panel))) finite = false;
        for (const Form& form : forms_) transform(form, index);
      }
    });
  });
  finite_ = finite;
}

}  // namespace tilefold::impl::conv
