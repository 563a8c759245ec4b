#include "ops/pool/kernel.hpp"

#include <bit>

#include "kernels/common/compensated_sum.hpp"
#include "kernels/common/math.hpp"

namespace tilefold::impl {
namespace {

using jit::Builder;
using jit::Int;
using jit::Vec;

enum : int { kSheets, kRows, kColumns, kPoolAxes };

// A sum of more taps than this along one axis is made in blocks of this many. Its error is then
// about 3e-7 in the worst case, which is that all the values are equal.
constexpr int64_t kBlockTaps = 32;

int64_t rows_apart(const PoolAxis& rows) { return rows.taps - rows.shared_taps; }

// Gives how many windows are begun and not finished between one result of a column and the next.
int64_t open_windows(const PoolAxis& rows) {
  return rows.shared_taps == 0 ? 0 : ceil_div(rows.shared_taps, rows_apart(rows));
}

// Gives how many vectors of channels the registers have room for.
int64_t pool_vectors(const Target& target, const PoolWindow& window, const Epilogue& epilogue) {
  constexpr int64_t kMostVectors = 16;
  const int64_t open = open_windows(window.axes[kRows]);
  // A row is folded on its own, and so is a sheet, before it joins those before it.
  const int64_t folds =
      1 + (window.axes[kRows].taps != 1 ? 1 : 0) + (window.axes[kSheets].taps != 1 ? 1 : 0);
  const int64_t loops = std::ranges::count(window.axes, PoolAxis::kAnyTaps, &PoolAxis::taps);
  int64_t each = open + folds;
  int64_t fixed = epilogue.post_ops.empty() ? kEpilogueRegisters : math::kMathRegisters;
  // These registers hold the places of the column, the row and a tap, a load and two temporaries.
  constexpr int64_t kForPlaces = 6;
  if (window.fold == Fold::place_of_max) {
    each *= 2;
    fixed = kForPlaces + loops;
  } else if (window.fold == Fold::routed_sum) {
    each = open + 1;
    fixed = kForPlaces + open;
  }
  return std::min(kMostVectors, (target.registers - fixed) / each);
}

uint32_t empty_window_bits(const PoolWindow& window) {
  if (window.fold != Fold::max) return 0;
  if (is_integer(window.type)) {
    const bool has_four = window.lanes == PoolLanes::packed && window.type == Type::s8;
    return has_four ? 0x80808080 : static_cast<uint32_t>(values_of(window.type).begin);
  }
  if (window.type == Type::f16) return std::bit_cast<uint32_t>(-65504.F);
  return window.type == Type::bf16 ? 0xff7f0000 : 0xff7fffff;
}

class PoolWriter {
 public:
  PoolWriter(Builder& k, const PoolWindow& window, const Epilogue& epilogue)
      : k_(k), window_(window), epilogue_(epilogue) {}

  void write() {
    const int64_t vectors = ceil_div(window_.channels, k_.lanes());
    const int64_t at_once =
        even_block(vectors, pool_vectors(k_.target(), window_, epilogue_)) * k_.lanes();
    column_ = k_.integer(0);
    if (has_places()) column_place_ = k_.broadcast(Builder::field(offsetof(PoolArguments, place)));
    k_.repeat(k_.argument(offsetof(PoolArguments, columns)), [&] {
      channel_ = k_.integer(0);
      k_.repeat(window_.channels / at_once, [&] { go_down(at_once); });
      if (window_.channels % at_once != 0) go_down(window_.channels % at_once);
      k_.advance(column_, 1);
      move_place(column_place_, window_.axes[kColumns].result);
    });
  }

 private:
  // A window's fold so far, for each vector of channels.
  struct Partial {
    std::vector<Vec> values;
    std::vector<Vec> places;
  };

  // A cursor locates a tap by its distance from the kernel's pointers and from a place.
  struct Cursor {
    Vec place;
    PoolStep offset{};

    Cursor moved(const PoolStep& step, int64_t count) const {
      return {place,
              {offset.source + step.source * count, offset.places + step.places * count,
               offset.place + step.place * static_cast<uint32_t>(count)}};
    }
  };

  bool routes() const { return window_.fold == Fold::routed_sum; }
  bool finds_place() const { return window_.fold == Fold::place_of_max; }
  bool has_places() const { return routes() || finds_place(); }
  bool is_packed() const { return window_.lanes == PoolLanes::packed; }
  bool is_widened() const { return window_.lanes == PoolLanes::s32; }
  bool rounds() const { return window_.fold != Fold::max && !finds_place() && !is_widened(); }
  int64_t channel_bytes() const {
    return window_.channel_stride * (is_packed() ? kFloatBytes : size_of(window_.type));
  }
  int64_t vectors() const { return ceil_div(channels_, k_.lanes()); }
  int lanes_of(int64_t i) const { return int(nth_block(channels_, k_.lanes(), i).size()); }

  void move_place(Vec place, const PoolStep& step) {
    if (has_places()) k_.assign(place, bit_add(place, step.place));
  }

  void move_pointers(const PoolStep& step) {
    k_.advance(source_, step.source);
    if (routes()) k_.advance(places_, step.places);
  }

  Int first_tap(size_t field, int64_t column_bytes, int64_t channel_step) {
    const Int pointer = k_.argument(field);
    k_.advance(pointer, k_.scaled(column_, column_bytes));
    k_.advance(pointer, k_.scaled(channel_, channel_step));
    return pointer;
  }

  // Generates the loop down one column of results, for so many channels.
  void go_down(int64_t channels) {
    channels_ = channels;
    const PoolAxis& rows = window_.axes[kRows];
    const PoolStep& across = window_.axes[kColumns].result;
    source_ = first_tap(offsetof(PoolArguments, source), across.source, channel_bytes());
    if (routes()) places_ = first_tap(offsetof(PoolArguments, places), across.places, kFloatBytes);
    const Cursor top{has_places() ? k_.variable(column_place_) : Vec{}};
    std::vector<Partial> open;
    for (int64_t tap = 0; tap < rows.shared_taps; ++tap) share_row(top, tap, open);

    const Int row = k_.integer(0);
    k_.repeat(k_.argument(offsetof(PoolArguments, rows)), [&] {
      std::vector<Partial> windows = open;
      if (open.empty()) windows.push_back(whole_window(top));
      for (int64_t tap = rows.shared_taps; !open.empty() && tap < rows.taps; ++tap) {
        share_row(top, tap, windows);
      }
      finish(windows[0], row);
      for (size_t i = 0; i < open.size(); ++i) replace(open[i], windows[i + 1]);
      k_.advance(row, 1);
      move_pointers(rows.result);
      move_place(top.place, rows.result);
    });
    k_.advance(channel_, channels);
  }

  Partial whole_window(const Cursor& top) {
    if (window_.axes[kSheets].taps == 0) return filled(empty_window_bits(window_));
    if (!routes()) return fold(kSheets, top);
    Partial sum = filled(0);
    route(kSheets, top, {sum}, {top.place});
    return sum;
  }

  // Folds a row into each window that holds it, and begins a new window if one starts there.
  void share_row(const Cursor& top, int64_t tap, std::vector<Partial>& windows) {
    const PoolAxis& rows = window_.axes[kRows];
    const Cursor start = top.moved(rows.tap, tap);
    const bool begins = tap % rows_apart(rows) == 0;
    if (routes()) {
      if (begins) windows.push_back(filled(0));
      std::vector<Vec> places{top.place};
      while (places.size() < windows.size()) {
        places.push_back(bit_add(places.back(), rows.result.place));
      }
      return route(kColumns, start, windows, places);
    }
    const Partial row = fold(kColumns, start);
    for (const Partial& window : windows) {
      for (int64_t i = 0; i < vectors(); ++i) {
        merge(window, i, row.values[i], finds_place() ? row.places[i] : Vec{});
      }
    }
    if (begins) windows.push_back(row);
  }

  // This is like `repeat`, for a body that adds a value to each of the sums. After every `block`
  // turns the sums move to totals in local memory, and at the end the totals are added back.
  void repeat_in_blocks(Int count, int64_t block, const std::vector<Partial>& partials,
                        const Builder::Body& body) {
    const int64_t bytes = std::ssize(partials) * vectors() * k_.vector_bytes();
    const jit::Address totals = k_.reserve_local(2 * bytes);
    const auto for_each_sum = [&](const auto& visit) {
      for (int64_t i = 0; i < std::ssize(partials) * vectors(); ++i) {
        visit(partials[i / vectors()].values[i % vectors()], totals + i * k_.vector_bytes());
      }
    };
    const Vec zero = k_.variable(0.F);
    for (int64_t i = 0; i < 2 * bytes; i += k_.vector_bytes()) k_.store(totals + i, zero);
    const Int left = k_.integer(block);
    k_.repeat(count, [&] {
      body();
      k_.advance(left, -1);
      k_.if_zero(left, [&] {
        for_each_sum([&](Vec sum, jit::Address total) {
          add_compensated(k_, total, total + bytes, sum);
          k_.assign(sum, 0.F);
        });
        k_.advance(left, block);
      });
    });
    for_each_sum([&](Vec sum, jit::Address total) { k_.move_into(sum, sum + k_.load(total)); });
  }

  // Calls `body` for each tap of an axis but the first. `body` must fold the tap into `partials`.
  void for_later_taps(int axis, const Cursor& first, const std::vector<Partial>& partials,
                      const std::function<void(Cursor)>& body) {
    const PoolStep& step = window_.axes[axis].tap;
    for (int64_t tap = 1; tap < window_.axes[axis].taps; ++tap) body(first.moved(step, tap));
    if (window_.axes[axis].taps != PoolAxis::kAnyTaps) return;
    const auto count = [&] {
      return k_.argument(offsetof(PoolArguments, later_taps) + axis * sizeof(int64_t));
    };
    const Cursor next{finds_place() ? k_.variable(first.place) : first.place, first.offset};
    const auto next_tap = [&] {
      move_pointers(step);
      if (finds_place()) move_place(next.place, step);
      body(next);
    };
    // A routed sum adds the taps of all axes to the same sums, so the inner axes count towards a
    // block. The other folds start anew on each axis.
    int64_t terms = 1;
    for (int inner = axis + 1; routes() && inner < kPoolAxes; ++inner) {
      terms =
          capped_product(terms, std::max(window_.axes[inner].taps, window_.axes[inner].most_taps));
    }
    const int64_t block = ceil_div(kBlockTaps, terms);
    if (rounds() && window_.axes[axis].most_taps > block) {
      repeat_in_blocks(count(), block, partials, next_tap);
    } else {
      k_.repeat(count(), next_tap);
    }
    // The pointers move back to the first tap, so that all axes can share them.
    k_.advance(source_, k_.scaled(count(), -step.source));
    if (routes()) k_.advance(places_, k_.scaled(count(), -step.places));
  }

  // Folds the taps of this axis and of those inside it.
  Partial fold(int axis, const Cursor& first) {
    Partial total = axis == kColumns ? read(first) : fold(axis + 1, first);
    for_later_taps(axis, first, {total}, [&](const Cursor& tap) {
      if (axis == kColumns) {
        const Vec place = place_of(tap);
        for (int64_t i = 0; i < vectors(); ++i) merge(total, i, load(tap, i), place);
        return;
      }
      const Partial part = fold(axis + 1, tap);
      for (int64_t i = 0; i < vectors(); ++i) {
        merge(total, i, part.values[i], finds_place() ? part.places[i] : Vec{});
      }
    });
    return total;
  }

  // Adds each tap's source to those of the sums whose place equals the tap's entry in `places_`.
  void route(int axis, const Cursor& first, const std::vector<Partial>& sums,
             const std::vector<Vec>& places) {
    if (axis < kPoolAxes) {
      route(axis + 1, first, sums, places);
      return for_later_taps(axis, first, sums,
                            [&](Cursor tap) { route(axis + 1, tap, sums, places); });
    }
    for (int64_t i = 0; i < vectors(); ++i) {
      const Vec term = load(first, i);
      const Vec goal = k_.load(places_ + first.offset.places + i * k_.vector_bytes(), lanes_of(i));
      for (size_t j = 0; j < sums.size(); ++j) {
        k_.add_if_same(sums[j].values[i], goal, places[j], term);
      }
    }
  }

  Vec load(const Cursor& tap, int64_t i) {
    const jit::Address address = source_ + tap.offset.source + i * k_.lanes() * channel_bytes();
    if (is_packed()) return k_.load(address, lanes_of(i));
    return is_widened() ? k_.load_bits(address, lanes_of(i), window_.type)
                        : k_.load(address, lanes_of(i), window_.type);
  }

  Vec place_of(const Cursor& tap) const {
    return finds_place() ? bit_add(tap.place, tap.offset.place) : Vec{};
  }

  Partial read(const Cursor& tap) {
    Partial partial;
    for (int64_t i = 0; i < vectors(); ++i) {
      partial.values.push_back(load(tap, i));
      if (!finds_place()) continue;
      partial.places.push_back(i == 0 ? place_of(tap) : k_.variable(partial.places[0]));
    }
    return partial;
  }

  Partial filled(uint32_t bits) {
    Partial partial;
    for (int64_t i = 0; i < vectors(); ++i) {
      partial.values.push_back(k_.variable(k_.constant_bits(bits)));
    }
    if (finds_place()) partial.places = partial.values;
    return partial;
  }

  void merge(const Partial& partial, int64_t i, Vec value, Vec place) {
    const Vec total = partial.values[i];
    if (window_.fold == Fold::max) {
      k_.raise(total, value, is_packed() ? window_.type : is_widened() ? Type::s32 : Type::f32);
    } else if (finds_place()) {
      k_.raise_tagged(total, value, partial.places[i], place);
    } else {
      k_.move_into(total, is_widened() ? bit_add(total, value) : total + value);
    }
  }

  void replace(const Partial& to, const Partial& from) {
    for (size_t i = 0; i < to.values.size(); ++i) k_.assign(to.values[i], from.values[i]);
    for (size_t i = 0; i < to.places.size(); ++i) k_.assign(to.places[i], from.places[i]);
  }

  void finish(const Partial& partial, Int row) {
    std::vector<Vec> results = finds_place() ? partial.places : partial.values;
    if (is_widened()) std::ranges::transform(results, results.begin(), jit::to_float);
    if (window_.fold == Fold::mean) {
      // A product with the reciprocal would round ties, and even whole numbers, wrongly.
      const Vec divisor = k_.broadcast(Builder::field(offsetof(PoolArguments, divisor)));
      for (Vec& sum : results) sum = sum / divisor;
    }
    finish_tile(k_, epilogue_, {1, 1, static_cast<int>(channels_)},
                {.tensors_field = offsetof(PoolArguments, tensors),
                 .row = row,
                 .column = column_,
                 .channel = channel_,
                 .holds_other_vectors = true},
                results);
  }

  Builder& k_;
  const PoolWindow& window_;
  const Epilogue& epilogue_;
  Int column_;
  Vec column_place_;
  Int channel_;
  int64_t channels_ = 0;  // The channels that are in the registers.
  Int source_;
  Int places_;
};

}  // namespace

bool can_share_rows(const Target& target, const PoolWindow& window, const Epilogue& epilogue) {
  return window.axes[kSheets].taps == 1 && pool_vectors(target, window, epilogue) >= 1;
}

PoolKernel generate_pool(const Target& target, const PoolWindow& window, const Epilogue& epilogue) {
  Builder k(target);
  PoolWriter(k, window, epilogue).write();
  return PoolKernel(k);
}

}  // namespace tilefold::impl
