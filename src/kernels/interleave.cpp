#include "kernels/interleave.hpp"

namespace tilefold::impl {

Interleave generate_interleave(const Target& target, const Interleaving& shape) {
  jit::Builder k(target);
  const jit::Int from = k.argument(offsetof(InterleaveArguments, from));
  const jit::Int to = k.argument(offsetof(InterleaveArguments, to));
  const int64_t row_bytes = shape.width * kFloatBytes;
  const int bits = shape.product == Product::u8s8 ? 8 : 16;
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
      k.advance(to, k.vector_bytes());
    });
    k.advance(from, (inputs - 1) * row_bytes);
  };
  k.repeat(shape.taps, [&] {
    k.repeat(shape.inputs / shape.in_word, [&] { next_word(shape.in_word); });
    if (shape.inputs % shape.in_word != 0) next_word(shape.inputs % shape.in_word);
    k.repeat(shape.words - ceil_div(shape.inputs, shape.in_word), [&] { next_word(0); });
  });
  return Interleave(k);
}

}  // namespace tilefold::impl
