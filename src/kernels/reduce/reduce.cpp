#include "kernels/reduce/reduce.hpp"

namespace tilefold::impl {

void for_each_tap(jit::Builder& k, std::optional<jit::Int> input, std::optional<jit::Int> weights,
                  const std::function<void(jit::Int, jit::Int)>& body) {
  const jit::Int tap = k.argument(offsetof(ReduceArguments, taps));
  k.repeat(k.argument(offsetof(ReduceArguments, tap_count)), [&] {
    const jit::Int tap_input = k.load_int(tap + offsetof(Tap, input));
    const jit::Int tap_weights = k.load_int(tap + offsetof(Tap, weights));
    k.advance(tap_input, input ? *input : k.argument(offsetof(ReduceArguments, input)));
    k.advance(tap_weights, weights ? *weights : k.argument(offsetof(ReduceArguments, weights)));
    body(tap_input, tap_weights);
    k.advance(tap, sizeof(Tap));
  });
}

PrefetchStreams::PrefetchStreams(jit::Builder& k, const PrefetchPaces& fastest, int64_t first_apart)
    : k_(k) {
  for (int i = 0; i < kPrefetchStreams; ++i) {
    const int64_t lines = ceil_div(fastest[i], kLineBytes);
    if (lines == 0) continue;
    const size_t field = offsetof(ReduceArguments, prefetch) + i * sizeof(Prefetch);
    streams_.push_back({k.argument(field + offsetof(Prefetch, start)), field, lines,
                        i == 0 ? first_apart : kLineBytes});
  }
}

void PrefetchStreams::fetch(int64_t part, int64_t parts) const {
  int64_t turn = 0;
  for (const Stream& stream : streams_) {
    for (int line = 0; line < stream.lines; ++line) {
      if (turn++ % parts == part) k_.prefetch_l2(stream.next + line * stream.apart);
    }
  }
}

void PrefetchStreams::advance() const {
  for (const Stream& stream : streams_) {
    k_.advance(stream.next, k_.argument(stream.field + offsetof(Prefetch, step)));
  }
}

void PrefetchStreams::put_back() const {
  for (const Stream& stream : streams_) {
    k_.store_int(jit::Builder::field(stream.field + offsetof(Prefetch, start)), stream.next);
  }
}

}  // namespace tilefold::impl
