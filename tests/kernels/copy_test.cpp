// Tests the kernels that copy between layouts and types.
#include "kernels/common/copy.hpp"

#include <random>

#include "base/error.hpp"
#include "reference/guarded_buffer.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/property.hpp"

namespace tilefold::impl {
namespace {

// Some channels of a few rows of pixels.
struct Patch {
  Range channels;
  int64_t pixels;
  int64_t rows;

  RunStrides draw_strides(Type type) const {
    const int64_t gap = draw(0, 1);
    const int64_t block = draw_from({8, 16});
    const int64_t count = channels.end;
    RunStrides strides = draw_from<RunStrides>({{count + gap, 1, 0, type},
                                                {count, 1, 0, type},
                                                {1, pixels + gap, 0, type},
                                                {1, pixels, 0, type},
                                                {2 * count, 2, 0, type},
                                                {block, block * pixels, 0, type, block}});
    strides.row = offset(strides, count - 1, pixels - 1, 0) / size_of(type) + 1 + gap;
    return strides;
  }

  static int64_t offset(const RunStrides& s, int64_t channel, int64_t pixel, int64_t row) {
    return (channel / s.block * s.channel + channel % s.block + pixel * s.pixel + row * s.row) *
           size_of(s.type);
  }

  size_t bytes(const RunStrides& s) const {
    return offset(s, channels.end - 1, pixels - 1, rows - 1) + size_of(s.type);
  }
};

std::string fault_of_copy(const Target& target, Type from_type, Type to_type,
                          Conversion conversion) {
  const int64_t first = one_in(3) ? draw(0, 20) : 0;
  const Patch patch{
      {first, first + draw(1, draw_from({4, 20, 150}))}, draw(1, draw_from({20, 150})), draw(1, 2)};
  const RunStrides from = patch.draw_strides(from_type);
  const RunStrides to = patch.draw_strides(to_type);
  const reference::GuardedBuffer source(patch.bytes(from));
  const reference::GuardedBuffer result(patch.bytes(to));
  const reference::GuardedBuffer wanted(patch.bytes(to));
  std::minstd_rand random(patch.pixels);
  std::vector<int32_t> offsets(patch.channels.end);
  for (int64_t c = first; c < patch.channels.end; ++c) {
    offsets[c] = int32_t(random() % 512) - 256;
    for (int64_t i = 0; i < patch.pixels * patch.rows; ++i) {
      const auto at = [&](const reference::GuardedBuffer& buffer, const RunStrides& strides) {
        return &buffer.bytes()[Patch::offset(strides, c, i % patch.pixels, i / patch.pixels)];
      };
      if (conversion == Conversion::value && from_type != to_type) {
        write_value(at(source, from), from_type, float(int(random() % 2400) - 1200) / 4);
        write_value(at(wanted, to), to_type, read_value(at(source, from), from_type));
        continue;
      }
      write_bits(at(source, from), from_type, random());
      const int32_t added = conversion == Conversion::flip_sign    ? 128
                            : conversion == Conversion::add_offset ? offsets[c]
                                                                   : 0;
      write_bits(at(wanted, to), to_type, read_bits(at(source, from), from_type) + added);
    }
  }
  const Copier copier(target, patch.channels.size(), from, to,
                      one_in(2) ? patch.pixels : draw(1, 80), conversion);
  copier(&source.bytes()[Patch::offset(from, first, 0, 0)],
         &result.bytes()[Patch::offset(to, first, 0, 0)], patch.pixels, patch.rows, first,
         offsets.data());
  if (std::ranges::equal(result.bytes(), wanted.bytes()) && result.margin_intact()) return "";
  return concat(patch.pixels, " pixels of ", patch.channels.size(), " channels, from ", from_type,
                " to ", to_type);
}

Type draw_copied_type() { return static_cast<Type>(draw(int(Type::f32), int(Type::s32))); }

class Copy : public BackendTest {
 protected:
  static int cases() { return is_native() ? 200 : 60; }
};

TEST_P(Copy, MovesEveryElementAndNoOther) {
  check_property(cases(), [] {
    const Type type = draw_copied_type();
    return fault_of_copy(GetParam(), type, type, Conversion::value);
  });
}

TEST_P(Copy, ConvertsBetweenTypes) {
  check_property(cases(), [] {
    const Type from = draw_copied_type();
    return fault_of_copy(GetParam(), from, draw_copied_type(), Conversion::value);
  });
}

TEST_P(Copy, ShiftsIntegers) {
  check_property(cases(), [] {
    if (one_in(3)) return fault_of_copy(GetParam(), Type::s8, Type::u8, Conversion::flip_sign);
    const Type from = draw_from({Type::s8, Type::u8});
    return fault_of_copy(GetParam(), from, draw_from({Type::s16, Type::u8}),
                         Conversion::add_offset);
  });
}

ON_ALL_STORING_BACKENDS(Copy);

}  // namespace
}  // namespace tilefold::impl
