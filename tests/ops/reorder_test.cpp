// Reorder against its formula, an element at a time.
#include "ops/reorder/reorder.hpp"

#include <cmath>
#include <random>

#include "tests/support/backends.hpp"
#include "tests/support/laid_tensor.hpp"
#include "tests/support/property.hpp"

namespace tilefold::impl::reorder {
namespace {

struct Side {
  Form form;
  std::vector<float> scales{};
  std::vector<int32_t> zero_points{};

  Quantization quantization() const { return {scales, zero_points}; }
  std::string text() const {
    return concat(form.type, " in layout ", int(form.lay), " and blocks of ", form.block, " with ",
                  scales.size(), " scales and ", zero_points.size(), " zero points");
  }
};

struct Transfer {
  Shape shape;
  Side from;
  Side to;
  int axis = 1;
  int workers = 1;
  reference::GuardedBuffer::Edge edge = reference::GuardedBuffer::Edge::end;

  bool is_quantized() const { return !from.quantization().empty() || !to.quantization().empty(); }

  // Any bits at all, or values near those that the small integers hold, ties among them.
  void fill(const LaidTensor& tensor) const {
    std::mt19937 random(shape.elements());
    for (void* element : tensor.elements()) {
      write_bits(element, from.form.type, random());
      if (size_of(from.form.type) == 1 || random() % 4 == 0) continue;
      write_value(element, from.form.type, float(int(random() % 2400) - 1200) / 4);
    }
  }

  uint32_t wanted(const void* element, int64_t channel) const {
    if (!is_quantized() && from.form.type == to.form.type) return read_bits(element, to.form.type);
    float x = read_value(element, from.form.type);
    if (!from.zero_points.empty()) x -= float(from.quantization().zero_point(channel));
    if (!from.scales.empty()) x *= from.quantization().scale(channel);
    if (!to.scales.empty()) x *= 1 / to.quantization().scale(channel);
    if (!to.zero_points.empty()) x += float(to.quantization().zero_point(channel));
    uint32_t bits = 0;
    write_value(&bits, to.form.type, x);
    return read_bits(&bits, to.form.type);
  }

  // Computed NaNs are all alike, and an instruction for bf16 flushes denormals.
  bool agree(uint32_t got, uint32_t want, const Target& target) const {
    const Type type = to.form.type;
    if (got == want || (!is_quantized() && from.form.type == type)) return got == want;
    if (type == Type::bf16 && target.has_bf16 && (want & 0x7fff) <= 0x80) {
      return got == (want & 0x8000);
    }
    return std::isnan(read_value(&got, type)) && std::isnan(read_value(&want, type));
  }

  std::string fault(const Target& target) const {
    const LaidTensor input(shape, from.form, edge);
    const LaidTensor output(shape, to.form, edge);
    fill(input);
    const auto backwards = [](void*, int32_t count, Job job, void* argument) {
      while (count-- > 0) job(argument, count);
    };
    Reorderer({target}).run({.input = input.tensor(),
                             .output = output.tensor(),
                             .quantization = {from.quantization(), {}, to.quantization()},
                             .axis = axis,
                             .resources = {{backwards, nullptr, workers}}});
    const std::string text =
        concat(shape, " from ", from.text(), " to ", to.text(), ", axis ", axis);
    int64_t inner = 1;
    for (int i = axis + 1; i < shape.rank; ++i) inner *= shape[i];
    const KernelFloatMode mode;
    for (int64_t i = 0; i < shape.elements(); ++i) {
      const uint32_t got = read_bits(output.elements()[i], to.form.type);
      const uint32_t want =
          wanted(input.elements()[i], axis < shape.rank ? i / inner % shape[axis] : 0);
      if (!agree(got, want, target)) {
        return concat(text, ": element ", i, " is ", got, ", not ", want);
      }
    }
    return output.was_written_cleanly() ? "" : text + ": stray writes, or no zeros";
  }
};

Side draw_side(const Transfer& transfer, Lay last_lay, bool quantized) {
  Side side{{static_cast<Lay>(one_in(3) ? draw(0, int(last_lay)) : draw(0, 1)),
             static_cast<Type>(draw(int(Type::f32), int(Type::s32))),
             transfer.shape.rank >= 2 ? draw_from({1, 1, 1, 8, 16}) : 1}};
  if (!quantized) return side;
  const int64_t channels = std::max<int64_t>(transfer.shape[transfer.axis], 1);
  side.scales.resize(draw_from<int64_t>({0, 1, channels}));
  side.zero_points.resize(draw_from<int64_t>({0, 1, channels}));
  std::mt19937 random(draw(0, 1000));
  for (float& scale : side.scales) scale = float(random() % 40 + 1) / 10;
  for (int32_t& zero_point : side.zero_points) zero_point = int32_t(random() % 128);
  return side;
}

Transfer draw_transfer(int64_t most_elements) {
  Transfer transfer;
  Shape& shape = transfer.shape;
  shape.rank = int(one_in(8) ? draw(0, 1) : draw(2, kMaxRank));
  std::fill_n(shape.extents.begin(), shape.rank, 1);
  const int64_t first = draw(0, kMaxRank);  // The earlier an axis, the longer.
  for (int i = 0; i < shape.rank; ++i) {
    const int64_t room = most_elements / shape.elements();
    shape.extents[(first + i) % shape.rank] =
        draw(1, std::min(room, draw_from<int64_t>({4, 40, 150, room})));
  }
  transfer.axis = int(draw(0, std::max(shape.rank - 1, 0)));
  const bool quantized = one_in(2);
  transfer.from = draw_side(transfer, Lay::sliding, quantized);
  transfer.to = draw_side(transfer, Lay::batch_last, quantized);
  if (!quantized && one_in(2)) transfer.to.form.type = transfer.from.form.type;
  transfer.workers = int(draw(1, 3));
  if (one_in(2)) transfer.edge = reference::GuardedBuffer::Edge::start;
  return transfer;
}

using Reorders = BackendTest;

TEST_P(Reorders, MatchTheFormula) {
  check_property(is_native() ? 400 : 100, [] { return draw_transfer(3000).fault(GetParam()); });
}

// The last block's channels may be less than a vector, several, or a whole number of them.
TEST_P(Reorders, ZeroTheRestOfTheLastBlock) {
  for (int64_t channels = 1; channels <= 32; ++channels) {
    for (const int64_t block : {8, 16}) {
      for (const Form& from : {Form{Lay::first}, Form{Lay::last}, Form{Lay::first, Type::u8, 8}}) {
        const Transfer transfer{{3, {1, channels, 19}}, {from}, {{Lay::first, Type::f32, block}}};
        EXPECT_EQ(transfer.fault(GetParam()), "");
      }
    }
  }
}

// These skip the interpreter, which has the same tiles and would be slow.
using LargeReorders = BackendTest;
ON_BACKENDS(LargeReorders, kAvx2, kAvx512, kAvx512Bf16, kNeon);

// Several tiles along each of a kernel's axes, and last ones that are short.
TEST_P(LargeReorders, AreCutIntoTiles) {
  check_property(10, [] {
    Transfer transfer = draw_transfer(1);
    transfer.shape =
        draw_from<Shape>({{3, {1, 530, 540}}, {3, {2, 3, 35001}}, {4, {300, 21, 5, 4}}});
    transfer.axis = int(draw(0, 2));
    const bool quantized = one_in(2);
    transfer.from = draw_side(transfer, Lay::sliding, quantized);
    transfer.to = draw_side(transfer, Lay::batch_last, quantized);
    return transfer.fault(GetParam());
  });
}

// An image's few channels take kernels of their own.
TEST_P(Reorders, RescaleImages) {
  check_property(40, [] {
    Transfer transfer;
    transfer.shape = {3, {draw(1, 2), draw(2, 8), draw(1, 150)}};
    transfer.from = draw_side(transfer, Lay::last, true);
    transfer.to = draw_side(transfer, Lay::last, true);
    transfer.from.form.block = transfer.to.form.block = 1;
    return transfer.fault(GetParam());
  });
}

ON_ALL_STORING_BACKENDS(Reorders);

}  // namespace
}  // namespace tilefold::impl::reorder
