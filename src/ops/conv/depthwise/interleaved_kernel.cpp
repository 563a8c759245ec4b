// The depthwise kernel for channels-last tensors. A tile goes through all the channels before the
// next begins, so that memory is read in order.
#include <algorithm>
#include <map>

#include "ops/conv/depthwise/kernels.hpp"
#include "ops/conv/planning/cost_terms.hpp"

namespace tilefold::impl::conv {
namespace {

// Whether the pixels of a tile fall into so few sets of L1 that they evict each other.
bool crowds_sets(const Problem& problem) {
  constexpr int64_t kCrowdedBytes = 1024;
  const auto crowds = [](const Strides& tensor) {
    return tensor.pixel[kWidth] * size_of(tensor.type) % kCrowdedBytes == 0;
  };
  return crowds(problem.input) || crowds(problem.tensors[0]);
}

// Gives the vectors of channels in a tile. A crowded line must be finished while it is there.
int64_t tile_vectors(const Problem& problem, const Target& target) {
  return crowds_sets(problem) ? kLineFloats / target.lanes : 1;
}

// Whether prefetching is worth its instructions. It is for data that comes from memory, and in a
// larger window also for data from an L3 that is nearly as slow.
bool is_far(const Problem& problem, const Cpu& cpu) {
  constexpr int64_t kSmallWindow = 9;
  constexpr double kSlowByteCycles = 0.1;
  const Activations all(problem, cpu);
  return all.input + all.output > real(cpu.tuning.l3_bytes) / 3 ||
         (problem.depth() > kSmallWindow && all.byte_cycles > kSlowByteCycles);
}

// Gives the distance to the tile that is prefetched. Several panels take a block one after another,
// and so share the prefetching of the next block.
Point tiles_ahead(const Problem& problem, const ImageTiles& image, const Point& block,
                  int64_t channels) {
  if (channels == problem.groups) {
    return problem.axes[kHeight].taps > 1 ? Point{0, 0, 1, 0} : Point{0, 0, 0, 4};
  }
  return block[kWidth] < image.columns().count() ? Point{0, 0, 0, block[kWidth]}
                                                 : Point{0, 0, block[kHeight], 0};
}

class InterleavedWriter {
 public:
  InterleavedWriter(jit::Builder& k, const Problem& problem, const ImageTiles& image,
                    const Point& block, int64_t channels, const Cpu& cpu)
      : k_(k),
        problem_(problem),
        image_(image),
        channels_(channels),
        tap_bytes_(round_up(channels, k.lanes()) * kFloatBytes),
        epilogue_{problem.post_ops, {}},
        prefetches_(is_far(problem, cpu)),
        ahead_(tiles_ahead(problem, image, block, channels)) {
    for (const Strides& tensor : problem.tensors) {
      epilogue_.tensors.push_back(
          {tensor.pixel[kHeight], tensor.pixel[kWidth], tensor.channel, tensor.type});
    }
  }

  void write() {
    const int64_t step = tile_vectors(problem_, k_.target()) * k_.lanes();
    image_.for_each(k_, [&](const ImageTiles::Run& rows, const ImageTiles::Run& columns) {
      k_.store_int(first_input_, image_.input(k_, offsetof(TileArguments, input), problem_.input));
      const jit::Int channel = k_.integer(0);
      const auto next = [&](int64_t count) {
        Tile tile{rows.form, columns.form, count, {}};
        compute(tile, channel);
        k_.advance(channel, count);
      };
      k_.repeat(channels_ / step, [&] { next(step); });
      if (channels_ % step != 0) next(channels_ % step);
    });
  }

 private:
  using Terms = std::vector<TileForm::Term>;

  struct Tile {
    const TileForm& rows;
    const TileForm& columns;
    int64_t channels;
    std::vector<jit::Vec> sums;  // They are in the order [row][column][vector].
  };

  int64_t input_bytes(int64_t row, int64_t column, int64_t channel = 0) const {
    return problem_.input.offset({0, 0, row, column}, channel) * size_of(problem_.input.type);
  }

  bool is_large() const {
    constexpr int64_t kMostUnrolledTerms = 25;
    return problem_.depth() > kMostUnrolledTerms;
  }

  // Any other sum starts with its first product. That saves an instruction, but may leave -0 for
  // +0.
  void fill_with_zeros(Tile& tile) {
    for (jit::Vec& sum : tile.sums) {
      if (sum.builder == nullptr) sum = k_.variable(0.F);
    }
  }

  void compute(Tile& tile, jit::Int channel) {
    const TileShape shape{static_cast<int>(tile.rows.outputs),
                          static_cast<int>(tile.columns.outputs), static_cast<int>(tile.channels)};
    tile.sums.resize(tile.rows.outputs * tile.columns.outputs *
                     ceil_div(tile.channels, k_.lanes()));
    if (!problem_.unsigns_zeros() || is_large()) fill_with_zeros(tile);
    if (prefetches_) prefetch(channel);
    const jit::Int input = k_.load_int(first_input_);
    k_.advance(input, k_.scaled(channel, size_of(problem_.input.type)));
    const jit::Int weights = k_.argument(offsetof(TileArguments, factors));
    k_.advance(weights, k_.scaled(channel, kFloatBytes));
    add_window(tile, input, weights);
    fill_with_zeros(tile);
    TilePlace place = image_.place(k_);
    place.channel = channel;
    finish_tile(k_, epilogue_, shape, place, tile.sums);
  }

  // A large window loops over the rows of taps that meet the same padding, which keeps code short.
  void add_window(Tile& tile, jit::Int input, jit::Int weights) {
    const Axis& height = problem_.axes[kHeight];
    const bool loops = is_large() && height.phases == 1;
    for (int64_t first = 0, end = 1; first < height.taps; first = end++) {
      const Terms rows = tile.rows.terms_at(first);
      const auto is_alike = [&](int64_t tap) {
        return std::ranges::equal(rows, tile.rows.terms_at(tap), {}, &TileForm::Term::output,
                                  &TileForm::Term::output);
      };
      while (loops && end < height.taps && is_alike(end)) ++end;
      if (rows.empty()) continue;
      if (end == first + 1) {
        add_taps(tile, rows, input, weights);
        continue;
      }
      const jit::Int next_input = k_.pointer(input + 0);
      const jit::Int next_weights = k_.pointer(weights + 0);
      k_.repeat(end - first, [&] {
        add_taps(tile, rows, next_input, next_weights);
        k_.advance(next_input, input_bytes(height.dilation, 0));
        k_.advance(next_weights, problem_.axes[kWidth].taps * tap_bytes_);
      });
    }
  }

  // Adds one row of taps to the rows that have it.
  void add_taps(Tile& tile, const Terms& rows, jit::Int input, jit::Int weights) {
    const int64_t row_taps = problem_.axes[kWidth].taps;
    const int64_t vectors = ceil_div(tile.channels, k_.lanes());
    // Weights take the registers that the sums and a load leave. A partial load needs two.
    const int64_t loading = tile.channels % k_.lanes() == 0 ? 1 : 2;
    const int64_t at_once =
        even_block(row_taps, k_.target().registers - std::ssize(tile.sums) - loading);
    for (int64_t i = 0; i < ceil_div(row_taps, at_once) * vectors; ++i) {
      const Range taps = nth_block(row_taps, at_once, i / vectors);
      const Range channels = nth_block(tile.channels, k_.lanes(), i % vectors);
      std::map<int64_t, jit::Vec> factors;
      std::map<int64_t, Terms> readers;
      for (const TileForm::Term& term : tile.columns.terms) {
        if (!taps.contains(term.tap)) continue;
        readers[term.input].push_back(term);
        if (factors.contains(term.tap)) continue;
        factors[term.tap] = k_.load(weights + (rows[0].tap * row_taps + term.tap) * tap_bytes_ +
                                    channels.begin * kFloatBytes);
      }
      for (const TileForm::Term& row : rows) {
        for (const auto& [column, terms] : readers) {
          const jit::Vec value = k_.load(input + input_bytes(row.input, column, channels.begin),
                                         static_cast<int>(channels.size()), problem_.input.type);
          for (const TileForm::Term& term : terms) {
            const int64_t pixel = row.output * tile.columns.outputs + term.output;
            jit::Vec& sum = tile.sums[pixel * vectors + i % vectors];
            if (sum.builder == nullptr) {
              sum = value * factors[term.tap];
            } else {
              k_.accumulate(sum, value, factors[term.tap]);
            }
          }
        }
      }
    }
  }

  // Asks for a later tile's new input and its output. Memory is fastest in order, so each vector of
  // channels takes a stretch of each row, and not its own channels.
  void prefetch(jit::Int channel) {
    const auto fetch = [&](jit::Int tile, const Strides& strides, int64_t first_row, int64_t rows,
                           int64_t columns) {
      if (strides.pixel[kWidth] != problem_.groups) return;
      const int64_t bytes = size_of(strides.type);
      k_.advance(tile, k_.scaled(channel, columns * bytes));
      k_.advance(tile, k_.scaled(k_.argument(offsetof(TileArguments, first_channel)),
                                 (columns - 1) * bytes));
      const int64_t stretch = tile_vectors(problem_, k_.target()) * k_.lanes() * columns * bytes;
      for (int64_t row = first_row; row < first_row + rows; ++row) {
        const Point pixel{0, 0, row + ahead_[kHeight] * rows, ahead_[kWidth] * columns};
        for (int64_t i = 0; i < stretch; i += kLineBytes) {
          k_.prefetch_l2(tile + (strides.offset(pixel, 0) * bytes + i));
        }
      }
    };
    const AxisTiles& rows = image_.rows();
    const int64_t span = rows.axis().span(rows.input_step() / rows.axis().stride);
    fetch(k_.load_int(first_input_), problem_.input, std::max<int64_t>(span - rows.input_step(), 0),
          rows.input_step(), image_.columns().input_step());
    const jit::Int output = k_.load_int(k_.argument(offsetof(TileArguments, tensors)) + 0);
    fetch(image_.output(k_, output, problem_.tensors[0]), problem_.tensors[0], 0,
          rows.output_step(), image_.columns().output_step());
  }

  jit::Builder& k_;
  const Problem& problem_;
  const ImageTiles& image_;
  int64_t channels_;
  int64_t tap_bytes_;  // From one tap's weights to the next one's.
  Epilogue epilogue_;
  bool prefetches_;
  Point ahead_;
  jit::Address first_input_ = k_.reserve_local(sizeof(void*));  // The epilogue needs its register.
};

}  // namespace

std::optional<ImageTiles> interleaved_tiles(const Problem& problem, const Cpu& cpu) {
  constexpr int64_t kMostStride = 4;  // It bounds the prefetches of a tile.
  const Axis& height = problem.axes[kHeight];
  const Axis& width = problem.axes[kWidth];
  const auto is_interleaved = [](const Strides& tensor) {
    return tensor.block == 1 && (tensor.channel == 0 || tensor.channel == 1);
  };
  const int64_t vectors = tile_vectors(problem, cpu.target);
  if (!ImageTiles::suits(problem.axes) || std::max(height.stride, width.stride) > kMostStride ||
      !problem.input.has_contiguous_channels() ||
      !std::ranges::all_of(problem.tensors, is_interleaved)) {
    return std::nullopt;
  }
  // If a crowded line is one vector already, it takes the direct plan's staging to spread them.
  if (crowds_sets(problem) && vectors == 1) return std::nullopt;
  const int64_t rows = height.taps > 1 && height.phases == 1 && height.output > 1 ? 2 : 1;
  const int64_t sums = cpu.target.registers - kEpilogueRegisters;
  // More pixels than these only make more streams of input for the cache to follow.
  const int64_t columns =
      std::min<int64_t>(sums / (rows * height.phases * vectors), rows > 1 ? 7 : 14);
  const ImageTiles tiles(problem.axes, rows, even_block(width.output, columns / width.phases));
  return tiles.is_regular() ? std::optional(tiles) : std::nullopt;
}

TileKernel generate_interleaved_depthwise(const Problem& problem, const ImageTiles& image,
                                          const Point& block, int64_t channels, const Cpu& cpu) {
  jit::Builder k(cpu.target);
  InterleavedWriter(k, problem, image, block, channels, cpu).write();
  return TileKernel(k);
}

}  // namespace tilefold::impl::conv
