#include "kernels/copy.hpp"

#include <cstring>

#include "base/error.hpp"
#include "cli/guarded_buffer.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/property.hpp"

namespace tilefold::impl {
namespace {

using Copy = BackendTest;

TEST_P(Copy, MovesEveryFloatAndNoOther) {
  check_property(400, [] {
    const int64_t channels = draw(1, 70);
    const int64_t pixels = draw(1, 40);
    const auto draw_strides = [&] {
      const int64_t gap = draw(0, 1);
      return draw_from<RunStrides>({{channels + gap, 1}, {1, pixels + gap}, {2 * channels, 2}});
    };
    const RunStrides from = draw_strides();
    const RunStrides to = draw_strides();
    const auto bytes = [&](RunStrides s) {
      return ((pixels - 1) * s.pixel + (channels - 1) * s.channel + 1) * sizeof(float);
    };
    const cli::GuardedBuffer source(bytes(from));
    const cli::GuardedBuffer target(bytes(to));
    const cli::GuardedBuffer wanted(bytes(to));
    for (int64_t p = 0; p < pixels; ++p) {
      for (int64_t c = 0; c < channels; ++c) {
        source.floats()[p * from.pixel + c * from.channel] = float(p * 100 + c);
        wanted.floats()[p * to.pixel + c * to.channel] = float(p * 100 + c);
      }
    }
    Copier(GetParam(), channels, from, to, draw(1, 40))(source.floats(), target.floats(), pixels);
    const bool same = std::ranges::equal(target.bytes(), wanted.bytes()) && target.margin_intact();
    return same ? "" : concat(pixels, " pixels of ", channels, " channels");
  });
}

ON_ALL_BACKENDS(Copy);

}  // namespace
}  // namespace tilefold::impl
