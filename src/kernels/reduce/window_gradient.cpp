#include "kernels/reduce/window_gradient.hpp"

#include <algorithm>
#include <map>

namespace tilefold::impl {
namespace {

class WindowGradientWriter {
 public:
  WindowGradientWriter(jit::Builder& k, const Window& window, const WindowRows& rows,
                       const PrefetchPaces& fastest)
      : k_(k), window_(window), rows_(rows), streams_(k, fastest) {}

  void write() {
    const int64_t at_once = window_groups(k_.lanes(), window_.group_inputs, window_.group_outputs);
    const int64_t widest = window_tile_pixels(k_.target(), window_.taps.count);
    for_each_tile(k_, window_.columns, widest, window_.taps, [&](Range columns) {
      sums_ = k_.argument(offsetof(ReduceArguments, weights));
      k_.repeat(window_.groups / at_once, [&] { add_vector(columns, at_once); });
      if (window_.groups % at_once != 0) add_vector(columns, window_.groups % at_once);
      advance(columns.size(), -window_.groups);
    });
  }

 private:
  // Each sum is a chain that one late load holds up, so a pixel's later channels are prefetched.
  static constexpr int64_t kBytesAhead = 2 * kLineBytes;

  // The sums that are in registers together: some rows and columns of taps, of one input of each
  // of a vector's groups.
  struct Part {
    int64_t groups;
    int64_t group_input;
    Range rows;
    Range taps;
  };

  int64_t input_bytes() const { return size_of(window_.input_type); }
  int64_t gradient_bytes() const { return size_of(rows_.gradient.type); }

  void advance(int64_t columns, int64_t groups) {
    k_.advance(input_, (columns * window_.taps.stride * window_.column_stride +
                        groups * window_.group_inputs) *
                           input_bytes());
    k_.advance(gradient_, (columns * rows_.gradient.column + groups * window_.group_outputs) *
                              gradient_bytes());
  }

  // Each tap of a row has a register for the gradient that it meets, and one for each row's sum.
  void add_vector(Range columns, int64_t groups) {
    const bool is_plain = groups == k_.lanes();
    const int64_t free = k_.target().registers - (is_plain ? 1 : 3);
    const int64_t taps = even_block(window_.taps.count, free / 2);
    const int64_t rows = even_block(rows_.tap_rows, free / taps - 1);
    for (int64_t input = 0; input < window_.group_inputs; ++input) {
      for (int64_t i = 0; i < ceil_div(rows_.tap_rows, rows); ++i) {
        for (int64_t j = 0; j < ceil_div(window_.taps.count, taps); ++j) {
          add_part(columns, {groups, input, nth_block(rows_.tap_rows, rows, i),
                             nth_block(window_.taps.count, taps, j)});
        }
      }
    }
    advance(0, groups);
    k_.advance(sums_, groups * window_.group_outputs * kFloatBytes);
  }

  void add_part(Range columns, const Part& part) {
    const auto lanes = static_cast<int>(part.groups * window_.group_outputs);
    const auto place_of = [&](int64_t i) {
      const int64_t tap = part.taps.begin + i % part.taps.size();
      return sums_ + (part.rows.begin + i / part.taps.size()) * rows_.tap_step.weights +
             (tap * window_.weight_tap_stride + part.group_input * window_.weight_row_stride) *
                 kFloatBytes;
    };
    std::vector<jit::Vec> sums(part.rows.size() * part.taps.size());
    for (int64_t i = 0; i < std::ssize(sums); ++i) sums[i] = k_.load(place_of(i), lanes);
    const jit::Int input = k_.pointer(input_ + 0);
    const jit::Int gradient = k_.pointer(gradient_ + 0);
    const bool prefetches = part.group_input == 0 && part.taps.begin == 0;
    k_.repeat(k_.argument(offsetof(ReduceArguments, tap_count)), [&] {
      for (int64_t i = 0; prefetches && i < part.rows.size(); ++i) {
        streams_.fetch(0, 1);
        streams_.advance();
      }
      add_row(columns, part, sums, input, gradient);
      k_.advance(input, rows_.input_stride);
      k_.advance(gradient, rows_.gradient.row * gradient_bytes());
    });
    for (int64_t i = 0; i < std::ssize(sums); ++i) k_.store(place_of(i), sums[i], lanes);
  }

  // Loads each input and each gradient once. The columns that a dilated window reads follow each
  // other, so that few gradients wait for their next tap.
  void add_row(Range columns, const Part& part, const std::vector<jit::Vec>& sums, jit::Int input,
               jit::Int gradient) {
    const auto by_column = window_.taps.readers(columns, part.taps);
    std::vector<int64_t> order;
    order.reserve(by_column.size());
    for (const auto& [column, readers] : by_column) order.push_back(column);
    std::ranges::stable_sort(order, {},
                             [&](int64_t column) { return column % window_.taps.dilation; });
    const bool is_first = part.group_input == 0 && part.taps.begin == 0;
    const auto pattern = window_lanes(k_, window_, part.groups, part.group_input);
    std::map<int64_t, jit::Vec> gradients;
    for (const int64_t column : order) {
      const std::vector<TapRow::Reader>& readers = by_column.at(column);
      for (const auto [output, tap] : readers) {
        if (gradients.contains(output)) continue;
        const jit::Address place = gradient + output * rows_.gradient.column * gradient_bytes();
        gradients[output] = k_.load(place, static_cast<int>(part.groups * window_.group_outputs),
                                    rows_.gradient.type);
        if (is_first && part.rows.begin == 0) k_.prefetch_l1(place + kBytesAhead);
      }
      for (int64_t row = 0; row < part.rows.size(); ++row) {
        const jit::Address place = input + (part.rows.begin + row) * rows_.tap_step.input +
                                   column * window_.column_stride * input_bytes();
        jit::Vec value = k_.load(place, static_cast<int>(part.groups * window_.group_inputs),
                                 window_.input_type);
        // The row of pixels before has read all but the last rows of taps.
        const bool is_new = part.rows.begin + row >= rows_.tap_rows - window_.taps.stride;
        if (is_first && is_new) k_.prefetch_l1(place + kBytesAhead);
        if (pattern) value = k_.permute(*pattern, value);
        for (const auto [output, tap] : readers) {
          k_.accumulate(sums[row * part.taps.size() + tap], value, gradients[output]);
        }
      }
    }
  }

  jit::Builder& k_;
  const Window& window_;
  const WindowRows& rows_;
  PrefetchStreams streams_;
  jit::Int input_ = k_.argument(offsetof(ReduceArguments, input));
  jit::Int gradient_ = k_.load_int(k_.argument(offsetof(ReduceArguments, tensors)) + 0);
  jit::Int sums_;
};

}  // namespace

ReduceKernel generate_window_gradient(const Target& target, const Window& window,
                                      const WindowRows& rows, const PrefetchPaces& fastest) {
  jit::Builder k(target);
  WindowGradientWriter(k, window, rows, fastest).write();
  return ReduceKernel(k);
}

}  // namespace tilefold::impl
