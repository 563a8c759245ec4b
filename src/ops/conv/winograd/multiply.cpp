#include "ops/conv/winograd/multiply.hpp"

#include "base/memory.hpp"
#include "ops/conv/winograd/weights.hpp"

namespace tilefold::impl::conv {

Multiplication::Multiplication(const Panels& panels, const Terms& terms,
                               const WinogradScheme& scheme, const PlaneLayout& planes,
                               int64_t all_tiles, int64_t ahead_bytes, const Cpu& cpu)
    : planes_(planes),
      positions_(scheme.tile.positions()),
      per_group_(panels.per_run),
      all_words_(panels.for_winograd().group_words),
      depth_(std::min(scheme.depth, all_words_)),
      phase_words_(transformed_offset(panels, terms, 1, 0)) {
  for (int64_t index = 0; index < panels.count(); ++index) {
    const int64_t width = panels[index].width;
    panels_.push_back(
        {width, transformed_offset(panels, terms, 0, index), weight_plane(terms, depth_, width)});
  }
  const int64_t joined = has_narrow_terms(panels) ? terms.count() : 1;
  std::vector<std::vector<int64_t>> lists;
  for (int64_t i = 0; i < terms.phases() * positions_; ++i) {
    const Point position = unravel(i, scheme.tile.unfolded().points());
    std::vector<int64_t> list;
    for (int64_t term = 0; term < terms.count(); term += joined) {
      if (joined > 1 || terms.reaches(terms(i / positions_, term), position)) list.push_back(term);
    }
    table_of_.push_back(std::ranges::find(lists, list) - lists.begin());
    if (table_of_.back() == std::ssize(lists)) lists.push_back(list);
  }
  tables_by_width_ = {panels.run_width(), panels.widest(), [&](int64_t width) {
                        std::vector<TermTable> tables;
                        for (const std::vector<int64_t>& list : lists) {
                          TermTable& table = tables.emplace_back();
                          for (const int64_t term : list) {
                            table.push_back({term * planes.term_words * kFloatBytes,
                                             term * depth_ * width * kFloatBytes});
                          }
                        }
                        return tables;
                      }};

  plan_bytes_made() += bytes_of(panels_) + bytes_of(table_of_);

  const int64_t panels_at_once = scheme.schedule == Schedule::fused ? per_group_ : scheme.panels;
  // Such a CPU loses by also asking for the weights on their way from L2 to L1.
  const bool prefetches_far = cpu.tuning.prefetches_for_transforms && !scheme.streams_weights();
  const auto paced_gemm = [&](int64_t tiles, int64_t depth, int64_t width) {
    Gemm gemm{.columns = tiles,
              .channels = static_cast<int>(width),
              .depth = depth * joined,
              .column_stride = planes.input_row,
              .ending = scheme.streams_weights() ? Ending::as_told : Ending::epilogue,
              .weights_stay_in_l1 = depth * terms.count() < kShallowDepth || prefetches_far,
              .product = panels.for_winograd().product};
    const int64_t steps = gemm_prefetch_steps(cpu, gemm) * terms.count() / joined;
    const int64_t bytes =
        (scheme.streams_weights() ? tiles : depth * terms.count()) * width * kFloatBytes;
    const int64_t calls = positions_ * per_group_ * ceil_div(all_words_, depth_);
    PrefetchPaces paces{
        prefetch_pace(bytes, steps),
        prefetch_pace(tiles * planes.input_row * kFloatBytes, steps * panels_at_once),
        std::min(prefetch_pace(ceil_div(ahead_bytes, calls), steps), 2 * kLineBytes)};
    PrefetchPaces fastest = paces;
    // With few tiles the weights set the pace.
    if (prefetches_far && cpu.tuning.prefers_several_streams && paces[0] > kLineBytes) {
      constexpr int64_t kStreams = 4;
      gemm.prefetched_apart = bytes / kStreams;
      paces[0] = std::min(ceil_div(paces[0], kStreams), kLineBytes);
      fastest[0] = kStreams * kLineBytes;
    }
    const Epilogue store{{}, {{.column = planes.product_row(width)}}};
    return PacedGemm{generate_gemm(cpu, gemm, fastest, store), steps, paces};
  };
  const auto by_depth = [&](int64_t tiles) {
    return BySize<BySize<PacedGemm>>(all_words_, depth_, [&](int64_t depth) {
      return BySize<PacedGemm>(panels.run_width(), panels.widest(),
                               [&](int64_t width) { return paced_gemm(tiles, depth, width); });
    });
  };
  for (const int64_t block : {std::min(all_tiles, scheme.block), all_tiles % scheme.block}) {
    by_tiles_depth_and_width_.cover(block, scheme.portion, by_depth);
  }
}

const Word* Multiplication::weights_at(const Word* weights, int64_t phase, int64_t panel,
                                       int64_t position) const {
  return weights + phase * phase_words_ + panels_[panel].offset + position * panels_[panel].plane;
}

void Multiplication::select_terms(int64_t phase, int64_t position, int64_t width,
                                  ReduceArguments& call) const {
  const TermTable& table = tables_by_width_[width][table_of_[phase * positions_ + position]];
  call.taps = table.data();
  call.tap_count = std::ssize(table);
}

// Each GEMM prefetches the weights of the next, and its share of the next position's inputs.
void Multiplication::operator()(const Word* inputs, const Word* weights, int64_t tiles,
                                int64_t phase, Range positions, Range panels, Word* products,
                                Lookahead::Walk ahead) const {
  const BySize<PacedGemm>& by_width = by_tiles_depth_and_width_[tiles][depth_];
  // After a group's last panel comes its first again.
  const int64_t next_panel = panels.end - (panels.end % per_group_ == 0 ? per_group_ : 0);
  void* product = nullptr;
  ReduceArguments call{.tensors = &product};
  for (int64_t position = positions.begin; position < positions.end; ++position) {
    const bool is_last = position + 1 == positions_;
    const Word* const after_these = is_last
                                        ? weights_at(weights, phase, next_panel, 0)
                                        : weights_at(weights, phase, panels.begin, position + 1);
    const Word* const plane = inputs + position * planes_.input_plane;
    call.input = plane;
    product = products + position * planes_.product_plane;
    Prefetch next_inputs{is_last ? inputs : plane + planes_.input_plane};
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const PacedGemm& gemm = by_width[panels_[panel].width];
      const Word* const next =
          panel + 1 < panels.end ? weights_at(weights, phase, panel + 1, position) : after_these;
      next_inputs.step = gemm.paces[1];
      select_terms(phase, position, panels_[panel].width, call);
      call.weights = weights_at(weights, phase, panel, position);
      call.prefetch = {Prefetch{next, gemm.paces[0]}, next_inputs.take(gemm.steps),
                       ahead.take(gemm.steps, gemm.paces[2])};
      gemm.kernel(call);
      product = moved(product, panels_[panel].width * kFloatBytes);
    }
  }
}

// The weights were transformed a moment ago, so it is the sums that want prefetching.
void Multiplication::add_channels(const Word* inputs, const Word* weights, int64_t tiles,
                                  int64_t phase, int64_t panel, Range channels, Word* products,
                                  Lookahead::Walk& ahead) const {
  const Place& place = panels_[panel];
  const PacedGemm& gemm = by_tiles_depth_and_width_[tiles][channels.size()][place.width];
  ReduceArguments call{.weights = weights, .resume = channels.begin > 0 ? 1 : 0, .finish = 0};
  call.partial = as_floats(products);
  inputs += planes_.input_offset(channels.begin);
  for (int64_t position = 0; position < positions_; ++position) {
    select_terms(phase, position, place.width, call);
    call.input = inputs;
    inputs += planes_.input_plane;
    call.prefetch = {Prefetch{call.partial + planes_.product_plane, gemm.paces[0]},
                     Prefetch{inputs, gemm.paces[1]}, ahead.take(gemm.steps, gemm.paces[2])};
    gemm.kernel(call);
    call.weights += place.plane;
    call.partial += planes_.product_plane;
  }
}

}  // namespace tilefold::impl::conv
