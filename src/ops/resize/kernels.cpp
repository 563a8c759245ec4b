#include "ops/resize/kernels.hpp"

#include <functional>
#include <vector>

namespace tilefold::impl::resize {
namespace {

using jit::Builder;
using jit::Int;
using jit::Vec;

// A pointer that walks along elements of some type.
struct Walker {
  Int pointer;
  Type type;
  int64_t step_bytes = 0;  // How far a walk leaves it from its start.

  jit::Address at(int64_t element) const { return pointer + element * size_of(type); }
};

// Calls body(first element, lanes) for each vector of `count` elements.
void walk(Builder& k, int64_t count, const std::vector<Walker>& walkers,
          const std::function<void(int64_t, int)>& body) {
  const int64_t at_once = 4 * k.lanes();
  const int64_t turns = (count - 1) / at_once;
  const auto visit = [&](int64_t elements) {
    for (int64_t i = 0; i < elements; i += k.lanes()) {
      body(i, static_cast<int>(std::min<int64_t>(k.lanes(), elements - i)));
    }
  };
  k.repeat(turns, [&] {
    visit(at_once);
    for (const Walker& walker : walkers) k.advance(walker.pointer, at_once * size_of(walker.type));
  });
  visit(count - turns * at_once);
  for (const Walker& walker : walkers) {
    k.advance(walker.pointer, walker.step_bytes - turns * at_once * size_of(walker.type));
  }
}

// Records a walk in which the last walker gets the weighted sum of the others.
void add_weighted(Builder& k, int64_t count, const std::vector<Walker>& walkers,
                  const std::vector<Vec>& weights) {
  walk(k, count, walkers, [&](int64_t first, int lanes) {
    Vec sum;
    for (size_t i = 0; i < weights.size(); ++i) {
      const Vec value = k.load(walkers[i].at(first), lanes, walkers[i].type);
      sum = i == 0 ? value * weights[i] : fma(value, weights[i], sum);
    }
    k.store(walkers.back().at(first), sum, lanes, walkers.back().type);
  });
}

void copy_pixel(Builder& k, int64_t channels, Walker from, Walker to) {
  const bool converts = from.type != to.type;
  if (const int64_t bytes = channels * size_of(to.type); !converts && bytes % kFloatBytes == 0) {
    channels = bytes / kFloatBytes;
    from.type = to.type = Type::f32;  // Which moves whole words.
  }
  walk(k, channels, {from, to}, [&](int64_t first, int lanes) {
    if (converts) {
      k.store(to.at(first), k.load(from.at(first), lanes, from.type), lanes, to.type);
    } else {
      k.store_bits(to.at(first), k.load_bits(from.at(first), lanes, from.type), lanes, to.type);
    }
  });
}

}  // namespace

Blend::Blend(const Target& target, int64_t channels, int count, RowLayout from)
    : step_pixels_(from.pitch == channels && channels % target.lanes != 0 ? target.lanes : 1) {
  constexpr size_t kRows = offsetof(Arguments, rows);
  Builder k(target);
  std::vector<Int> rows(count);
  std::vector<Vec> weights(count);
  for (int i = 0; i < count; ++i) {
    rows[i] = k.argument(kRows + offsetof(WeightedRows, starts) + i * sizeof(void*));
    weights[i] =
        k.broadcast(Builder::field(kRows + offsetof(WeightedRows, weights) + i * sizeof(float)));
  }
  const Int to = k.argument(offsetof(Arguments, to));
  const auto blend_pixels = [&](size_t turns_field, int64_t pixels) {
    std::vector<Walker> walkers(count + 1, {to, Type::f32, pixels * channels * kFloatBytes});
    for (int i = 0; i < count; ++i) walkers[i] = {rows[i], from.type, pixels * from.pixel_bytes()};
    k.repeat(k.argument(turns_field),
             [&] { add_weighted(k, pixels * channels, walkers, weights); });
  };
  blend_pixels(offsetof(Arguments, steps), step_pixels_);
  if (step_pixels_ > 1) blend_pixels(offsetof(Arguments, rest), 1);
  kernel_ = jit::Kernel<Arguments>(k);
}

Stretcher generate_stretch(const Target& target, int64_t channels, bool is_linear, RowLayout from,
                           RowLayout to) {
  Builder k(target);
  const Int row = k.argument(offsetof(StretchArguments, from));
  k.advance(row, k.scaled(k.argument(offsetof(StretchArguments, first)), -from.pixel_bytes()));
  const Int sources = k.argument(offsetof(StretchArguments, sources));
  const Walker output{k.argument(offsetof(StretchArguments, to)), to.type, to.pixel_bytes()};
  const auto input = [&](int i) {
    const Int index =
        k.load_int(sources + int64_t(offsetof(Sources, indices) + i * sizeof(int64_t)));
    const Int pixel = k.scaled(index, from.pixel_bytes());
    k.advance(pixel, row);
    return Walker{pixel, from.type};
  };
  const auto weight = [&](int i) {
    return k.broadcast(sources + int64_t(offsetof(Sources, weights) + i * sizeof(float)));
  };
  k.repeat(k.argument(offsetof(StretchArguments, pixels)), [&] {
    if (is_linear) {
      const std::vector<Walker> walkers{input(0), input(1), output};
      add_weighted(k, channels, walkers, {weight(0), weight(1)});
    } else {
      copy_pixel(k, channels, input(0), output);
    }
    k.advance(sources, sizeof(Sources));
  });
  return Stretcher(k);
}

}  // namespace tilefold::impl::resize
