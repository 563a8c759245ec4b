#include "ops/conv/weights/own_weights.hpp"

#include <bit>

#include "base/matrix_permission.hpp"
#include "ops/conv/signatures.hpp"
#include "ops/conv/weights/split_pairs.hpp"

namespace tilefold::impl::conv {

namespace {

Word* words_in(const Buffer& buffer) { return reinterpret_cast<Word*>(buffer.bytes()); }

Problem with_input_like_weights(Problem problem) {
  problem.input.type = problem.weight_type;
  return problem;
}

int64_t sum_of_magnitudes(const int8_t* first, const WeightLayout& layout, int64_t inputs) {
  int64_t sum = 0;
  for (int64_t tap = 0; tap < volume(layout.taps); ++tap) {
    const int8_t* weights = first + layout.strides.offset(unravel(tap, layout.taps), 0);
    for (int64_t i = 0; i < inputs; ++i) sum += std::abs(weights[i * layout.strides.channel]);
  }
  return sum;
}

}  // namespace

OwnWeights::OwnWeights(const Tensor& weights, const Geometry& geometry, const Problem& problem,
                       const Cpu& cpu)
    : geometry_(geometry),
      panels_(with_input_like_weights(problem), cpu),
      target_(cpu.target),
      depth_(weights.shape.elements() / panels_.channels),
      largest_sum_(checked_largest_sum(weights)) {
  const int64_t taps = depth_ / panels_.group_inputs;
  if (!is_int8()) floats_ = Buffer(capped_product(depth_, panels_.total_width()) * kFloatBytes);
  if (panels_.product != Product::f32) {
    words_ =
        Buffer(capped_product(taps * panels_.group_words, panels_.total_width()) * kFloatBytes);
    pack_words_.emplace(panels_, taps, target_);
  }
  if (can_split_pairs(problem, target_)) {
    Problem split = with_input_like_weights(problem);
    split.splits_pairs = true;
    split_panels_.emplace(split, cpu);
  }
  splits_pairs_ = can_split(weights);
  if (has_bytes(panels_.product) || split_panels_) tap_sums_.resize(taps * panels_.total_width());

  // Fewer weights than this are copied sooner than a kernel is generated for them.
  const int64_t worth_a_kernel = weights.type == Type::f32 ? 1 << 16 : 1 << 13;
  const Packer pack(
      geometry.layout_of(weights, Pass::forward), panels_, panels_.group_inputs, Packer::Way::pack,
      weights.shape.elements() >= worth_a_kernel ? std::optional(target_) : std::nullopt);
  const Buffer spare(spare_words() * kFloatBytes);
  for (int64_t index = 0; index < panels_.count(); ++index) {
    throw_if_interrupted();
    store(pack, weights, splits_pairs_, panels_[index], words_in(spare));
    finite_ = finite_ && (is_int8() || all_finite(piece(panels_[index])));
  }
  repackings_.share_among_equal(weights.shape, weights.type, geometry.settings(), cpu);
}

const Word* OwnWeights::words_for(Type input) const {
  const bool takes_pairs = pack_words_ && input == Type::bf16 &&
                           !(panels_.kind->uses_matrices && were_matrices_refused());
  return words_in(is_int8() || takes_pairs ? words_ : floats_);
}

std::string_view OwnWeights::bytes() const {
  const Buffer& buffer = is_int8() ? words_ : floats_;
  const int64_t size = split_panels_ && splits_pairs_
                           ? split_panels_->depth(1) * panels_.total_width() * kFloatBytes
                           : buffer.size();
  return {reinterpret_cast<const char*>(buffer.bytes()), static_cast<size_t>(size)};
}

// An input less its zero point is from -255 to 255.
int64_t OwnWeights::checked_largest_sum(const Tensor& weights) const {
  constexpr int64_t kMost = (values_of(Type::s32).end - 1) / 255;
  if (!is_int8()) return 0;
  const WeightLayout layout = geometry_.layout_of(weights, Pass::forward);
  int64_t largest = 0;
  for (int64_t channel = 0; channel < panels_.channels; ++channel) {
    throw_if_interrupted();
    const auto* first =
        static_cast<const int8_t*>(layout.filter(weights.data, channel, panels_.group_outputs));
    largest = std::max(largest, sum_of_magnitudes(first, layout, panels_.group_inputs));
    if (largest > kMost) {
      refuse("the magnitudes of the weights of output channel ", channel, " add up to ", largest,
             ", but they must not pass ", kMost, ", or a sum might not fit 32 bits");
    }
  }
  return 255 * largest;
}

bool OwnWeights::can_split(const Tensor& weights) const {
  return split_panels_ &&
         has_room_to_split(weights.data, geometry_.layout_of(weights, Pass::forward),
                           *split_panels_);
}

// int8 keeps only words, so its pieces pass through `spare`.
void OwnWeights::store(const Packer& pack, const Tensor& weights, bool splits, const Panel& panel,
                       Word* spare) {
  Word* const place = is_int8() ? spare : as_words(piece(panel).data());
  pack(weights.data, panel, {0, panels_.group_inputs}, place);
  if (!tap_sums_.empty()) sum_taps(place, panel);
  if (split_panels_ && splits) {
    return pack_split_pairs(place, panel, *split_panels_,
                            words_in(words_) + panel.column * split_panels_->depth(1));
  }
  if (!pack_words_) return;
  const int64_t words = depth_ / panels_.group_inputs * panels_.group_words;
  (*pack_words_)(place, panel, words_in(words_) + panel.column * words);
}

void OwnWeights::sum_taps(const Word* piece, const Panel& panel) {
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

// Gives a panel's int8 weights in words of two s16.
const Word* OwnWeights::in_pairs(const Panel& panel, Word* spare) const {
  const int64_t taps = depth_ / panels_.group_inputs;
  const Word* const words = words_in(words_) + panel.column * taps * panels_.group_words;
  if (panels_.product == Product::s16) return words;
  const int64_t pairs = ceil_div(panels_.group_inputs, 2);
  for (int64_t row = 0; row < taps * pairs; ++row) {
    const auto [tap, pair] = std::div(row, pairs);
    const int64_t word = tap * panels_.group_words + pair / 2;
    const int shift = pair % 2 == 0 ? 0 : 16;
    for (int64_t i = 0; i < panel.width; ++i) {
      const Word from = words[panels_.word_at(panel.width, taps * panels_.group_words, word, i)];
      const uint32_t bytes = std::bit_cast<uint32_t>(from) >> shift;
      spare[row * panel.width + i] =
          std::bit_cast<Word>(std::array<int16_t, 2>{int8_t(bytes), int8_t(bytes >> 8)});
    }
  }
  return spare;
}

void OwnWeights::transform(const Form& form, int64_t index, Word* spare) const {
  const Panel panel = panels_[index];
  const Word* const from = is_int8() ? in_pairs(panel, spare) : as_words(piece(panel).data());
  for (int64_t phase = 0; phase < form.terms.phases(); ++phase) {
    form.transform(from, phase, panel, panels_.for_winograd().group_words,
                   words_in(form.planes) + transformed_offset(panels_, form.terms, phase, index));
  }
}

const OwnWeights::Form* OwnWeights::find(const Tile& tile) const {
  const std::lock_guard lock(locks_.quick);
  const auto form =
      std::ranges::find(forms_, tile, [](const Form& each) { return each.terms.tile(); });
  return form != forms_.end() ? &*form : nullptr;
}

const OwnWeights::Form& OwnWeights::form_for(const Tile& tile) const {
  if (const Form* form = find(tile)) return *form;
  const std::lock_guard making(locks_.slow);
  if (const Form* form = find(tile)) return *form;
  const KernelFloatMode mode;
  const int64_t words = panels_.for_winograd().group_words;
  const Terms terms(geometry_.base_problem(Pass::forward, Type::f32), tile);
  Form form{terms,
            {panels_, terms, words, words, words, target_},
            Buffer(transformed_weight_bytes(panels_, terms))};
  const std::lock_guard lock(locks_.quick);
  return forms_.emplace_back(std::move(form));
}

// The lock is held for a panel at a time, so any call can go on from where another was interrupted.
const Word* OwnWeights::transformed(const Tile& tile) const {
  const Form& form = form_for(tile);
  std::atomic<int64_t>& done = *form.panels_done;
  if (done == panels_.count()) return words_in(form.planes);
  const KernelFloatMode mode;
  const Buffer spare(spare_words() * kFloatBytes);
  for (;; throw_if_interrupted()) {
    const std::lock_guard making(locks_.slow);
    if (done == panels_.count()) return words_in(form.planes);
    transform(form, done, words_in(spare));
    ++done;
  }
}

void OwnWeights::replace(const Tensor& weights, const Resources& resources,
                         const std::function<void()>& finish) {
  const int64_t largest_sum = checked_largest_sum(weights);
  const bool splits = can_split(weights);
  const int workers = resources.executor.workers;
  const auto repacking =
      repackings_.find({.tensors = {&weights, 1}, .workers = workers}, Keep::while_recent, [&] {
        constexpr int64_t kLeastWeightsEach = 1 << 14;
        const int64_t worth =
            std::min(panels_.count(), ceil_div(weights.shape.elements(), kLeastWeightsEach));
        Scratch space(static_cast<int>(std::min<int64_t>(workers, worth)));
        const Slot<Word> spare = space.each.add<Word>(spare_words());
        return std::make_shared<Repacking>(
            Repacking{{geometry_.layout_of(weights, Pass::forward), panels_, panels_.group_inputs,
                       Packer::Way::pack, target_},
                      FiniteCheck(target_),
                      space,
                      spare});
      });
  std::atomic<bool> finite = true;
  const auto replace_panel = [&](std::byte* scratch, int64_t index) {
    const Panel panel = panels_[index];
    Word* const spare = repacking->spare.in(scratch);
    store(repacking->pack, weights, splits, panel, spare);
    if (!is_int8() && !repacking->is_finite(piece(panel))) finite = false;
    for (const Form& form : forms_) transform(form, index, spare);
  };
  repacking->space.use(resources, [&](const Team& team, std::byte* shared) {
    repacking->space.change_in_one_step(team, shared, panels_.count(), replace_panel, [&] {
      finite_ = finite;
      splits_pairs_ = splits;
      largest_sum_ = largest_sum;
      finish();
    });
  });
}

}  // namespace tilefold::impl::conv
