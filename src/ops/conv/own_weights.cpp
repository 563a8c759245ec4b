#include "ops/conv/own_weights.hpp"

#include <bit>

namespace tilefold::impl::conv {

namespace {

Problem with_input_like_weights(Problem problem) {
  problem.input.type = problem.weight_type;
  return problem;
}

// The sum of its positive weights, or of the negative ones' magnitudes, whichever is more.
int64_t largest_part(const int8_t* first, const WeightLayout& layout, int64_t inputs) {
  std::array<int64_t, 2> parts{};
  for (int64_t tap = 0; tap < volume(layout.taps); ++tap) {
    const int8_t* weight = first + layout.strides.offset(unravel(tap, layout.taps), 0);
    for (int64_t i = 0; i < inputs; ++i, weight += layout.strides.channel) {
      parts[*weight < 0 ? 1 : 0] += std::abs(*weight);
    }
  }
  return std::max(parts[0], parts[1]);
}

}  // namespace

OwnWeights::OwnWeights(const Tensor& weights, const Geometry& geometry, const Problem& problem,
                       const Target& target)
    : geometry_(geometry),
      panels_(with_input_like_weights(problem), target),
      target_(target),
      depth_(weights.shape.elements() / panels_.channels) {
  require_exact_sums(weights);
  const int64_t taps = depth_ / panels_.group_inputs;
  if (!is_int8()) floats_ = Buffer(capped_product(depth_, panels_.total_width()) * kFloatBytes);
  if (panels_.product != Product::f32) {
    words_ =
        Buffer(capped_product(taps * panels_.group_words, panels_.total_width()) * kFloatBytes);
    pack_words_.emplace(panels_, taps, target);
  }
  if (panels_.product == Product::u8s8) tap_sums_.resize(taps * panels_.total_width());

  // Fewer weights than this are copied sooner than a kernel is generated for them.
  const int64_t worth_a_kernel = weights.type == Type::f32 ? 1 << 16 : 1 << 13;
  const Packer pack(
      geometry.layout_of(weights, Pass::forward), panels_, panels_.group_inputs, Packer::Way::pack,
      weights.shape.elements() >= worth_a_kernel ? std::optional(target) : std::nullopt);
  const Buffer spare(spare_floats() * kFloatBytes);
  for (int64_t index = 0; index < panels_.count(); ++index) {
    store(pack, weights, panels_[index], spare.floats());
    finite_ = finite_ && (is_int8() || all_finite(piece(panels_[index])));
  }
}

// An input less its zero point takes 256 values that include 0.
void OwnWeights::require_exact_sums(const Tensor& weights) const {
  constexpr int64_t kMostPart = (values_of(Type::s32).end - 1) / 255;
  if (!is_int8() || depth_ * 128 <= kMostPart) return;
  const WeightLayout layout = geometry_.layout_of(weights, Pass::forward);
  for (int64_t channel = 0; channel < panels_.channels; ++channel) {
    const int8_t* first = static_cast<const int8_t*>(weights.data) +
                          channel / panels_.group_outputs * layout.group +
                          channel % panels_.group_outputs * layout.output;
    const int64_t part = largest_part(first, layout, panels_.group_inputs);
    if (part > kMostPart) {
      refuse("the weights of one sign for output channel ", channel, " add up to ", part,
             ", but they must not pass ", kMostPart, ", or a sum might not fit 32 bits");
    }
  }
}

// int8 keeps only words, so its pieces pass through `spare`.
void OwnWeights::store(const Packer& pack, const Tensor& weights, const Panel& panel,
                       float* spare) {
  float* const place = is_int8() ? spare : piece(panel).data();
  pack(weights.data, panel, {0, panels_.group_inputs}, place);
  if (!tap_sums_.empty()) sum_taps(place, panel);
  if (!pack_words_) return;
  const int64_t words = depth_ / panels_.group_inputs * panels_.group_words;
  (*pack_words_)(place, panel, words_.floats() + panel.column * words);
}

void OwnWeights::sum_taps(const float* piece, const Panel& panel) {
  for (int64_t tap = 0; tap < depth_ / panels_.group_inputs; ++tap) {
    int32_t* const sums = &tap_sums_[tap * panels_.total_width() + panel.column];
    std::fill_n(sums, panel.width, 0);
    for (int64_t input = 0; input < panels_.group_inputs; ++input, piece += panel.width) {
      for (int64_t i = 0; i < panel.width; ++i) sums[i] += std::bit_cast<int32_t>(piece[i]);
    }
  }
}

std::span<float> OwnWeights::piece(const Panel& panel) const {
  return {floats_.floats() + panel.column * depth_, size_t(panel.width * depth_)};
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
  require_exact_sums(weights);
  const int workers = resources.executor.workers;
  const auto repacking =
      repackings_.find({.tensors = {&weights, 1}, .workers = workers}, Keep::while_recent, [&] {
        constexpr int64_t kLeastWeightsEach = 1 << 14;
        const int64_t worth =
            std::min(panels_.count(), ceil_div(weights.shape.elements(), kLeastWeightsEach));
        Workspace space(static_cast<int>(std::min<int64_t>(workers, worth)));
        const Slot<float> spare = space.each.add<float>(spare_floats());
        return Repacking{{geometry_.layout_of(weights, Pass::forward), panels_,
                          panels_.group_inputs, Packer::Way::pack, target_},
                         FiniteCheck(target_),
                         space,
                         spare};
      });
  std::atomic<bool> finite = true;
  repacking->space.use(resources, [&](const Team& team, std::byte* shared) {
    team.run(panels_.count(), [&](int worker, Team::Tasks tasks) {
      for (int64_t index = 0; tasks.take(index);) {
        const Panel panel = panels_[index];
        store(repacking->pack, weights, panel,
              repacking->spare.in(repacking->space.of_worker(worker, shared)));
        if (!is_int8() && !repacking->is_finite(piece(panel))) finite = false;
        for (const Form& form : forms_) transform(form, index);
      }
    });
  });
  finite_ = finite;
}

}  // namespace tilefold::impl::conv
