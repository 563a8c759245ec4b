#include "kernels/common/interleave.hpp"

namespace tilefold::impl {

Interleave generate_interleave(const Target& target, const Interleaving& shape) {
  jit::Builder k(target);
  const jit::Int from = k.argument(offsetof(InterleaveArguments, from));
  const jit::Int to = k.argument(offsetof(InterleaveArguments, to));
  const int64_t row_bytes = shape.width * kFloatBytes;
  const int bits = has_bytes(shape.product) ? 8 : 16;
  const int64_t vector_step =
      (shape.row == shape.width ? 1 : shape.taps * shape.words) * k.vector_bytes();
  const auto next_word = [&](int64_t inputs) {
    k.repeat(shape.width / k.lanes(), [&] {
      jit::Vec word = k.variable(0.F);
      for (int i = 0; i < inputs; ++i) {
        const jit::Vec weight = k.load(from + i * row_bytes);
        const jit::Vec part = shape.product == Product::bf16 ? shift_right(weight, bits)
                                                             : bit_and(weight, (1U << bits) - 1);
        word = bit_or(word, shift_left(part, i * bits));
      }
      k.store(to + 0, word);
      k.advance(from, k.vector_bytes());
      k.advance(to, vector_step);
    });
    k.advance(from, (inputs - 1) * row_bytes);
    k.advance(to, shape.row * kFloatBytes - shape.width / k.lanes() * vector_step);
  };
  k.repeat(shape.taps, [&] {
    k.repeat(shape.inputs / shape.in_word, [&] { next_word(shape.in_word); });
    if (shape.inputs % shape.in_word != 0) next_word(shape.inputs % shape.in_word);
    k.repeat(shape.words - ceil_div(shape.inputs, shape.in_word), [&] { next_word(0); });
  });
  return Interleave(k);
}

PairPixels generate_pair_pixels(const Target& target, int64_t channels, Type type,
                                int64_t row_words) {
  jit::Builder k(target);
  const jit::Int pixels = k.argument(offsetof(PairArguments, pixels));
  const jit::Int row = k.argument(offsetof(PairArguments, to));
  k.repeat(k.argument(offsetof(PairArguments, pairs)), [&] {
    const jit::Int first = k.load_int(pixels + 0);
    const jit::Int second = k.load_int(pixels + sizeof(void*));
    const jit::Int to = k.pointer(row + 0);
    k.for_each_vector(channels, [&](int lanes) {
      const jit::Vec low = k.load_bits(first + 0, lanes, type);
      k.store(to + 0, bit_or(type == Type::bf16 ? low : shift_right(low, 16),
                             k.load(second + 0, lanes, type)));
      k.advance(first, k.lanes() * size_of(type));
      k.advance(second, k.lanes() * size_of(type));
      k.advance(to, k.vector_bytes());
    });
    k.advance(pixels, 2 * sizeof(void*));
    k.advance(row, row_words * kFloatBytes);
  });
  return PairPixels(k);
}

}  // namespace tilefold::impl
