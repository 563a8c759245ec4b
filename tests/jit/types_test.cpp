// The operations on narrow types of each native back end, against the interpreter.
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/error.hpp"
#include "jit/kernel.hpp"
#include "kernels/reduce/gemm_steps.hpp"
#include "reference/guarded_buffer.hpp"
#include "reference/random.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/rounding_cases.hpp"

namespace tilefold::impl::jit {
namespace {

using Bytes = std::vector<std::byte>;

constexpr std::array kAllTypes{Type::f32, Type::bf16, Type::f16, Type::s8,
                               Type::u8,  Type::s32,  Type::s16};

template <class T>
Bytes bytes_of(const std::vector<T>& values) {
  const std::span bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

// Gives random bytes, in which the types' extreme values are as likely as all others together.
Bytes harsh_bytes(int64_t count) {
  constexpr std::array<uint32_t, 4> kExtremes{0x80008000, 0x80808080, 0xffffffff, 0x7f7f7f7f};
  reference::Random random(count);
  std::vector<uint32_t> words(ceil_div(count, 4));
  for (uint32_t& word : words)
    word = random.below(2) == 0 ? random.next() : kExtremes[random.below(4)];
  Bytes bytes = bytes_of(words);
  bytes.resize(count);
  return bytes;
}

// Normal bf16 values, so unequal in size that their sums round. Each pair is also an f32.
Bytes bf16_bytes(int64_t count) {
  reference::Random random(count);
  std::vector<uint16_t> halves(count / 2);
  for (uint16_t& half : halves) half = uint16_t((random.next() & 0x87ff) + 0x3c00);
  return bytes_of(halves);
}

class TypedOperations : public BackendTest {
 protected:
  using Writer = std::function<void(Builder&, Int input, Int output)>;

  // The input and the output each end at a guard page.
  static Bytes run(const Target& target, const Bytes& input, int64_t output_bytes,
                   const Writer& write) {
    const reference::GuardedBuffer from(input.size());
    const reference::GuardedBuffer to(output_bytes);
    std::memcpy(from.bytes().data(), input.data(), input.size());
    Builder k(target);
    const Int first = k.argument(0);
    write(k, first, k.argument(sizeof(void*)));
    Kernel<std::array<void*, 2>>{k}({from.bytes().data(), to.bytes().data()});
    EXPECT_TRUE(to.margin_intact());
    return {to.bytes().begin(), to.bytes().end()};
  }

  static std::string difference(const Bytes& input, int64_t output_bytes, const Writer& write) {
    const Bytes native = run(GetParam(), input, output_bytes, write);
    const Bytes wanted = run(GetParam().interpreted(), input, output_bytes, write);
    const auto [got, other] = std::mismatch(native.begin(), native.end(), wanted.begin());
    if (got == native.end()) return "";
    return concat("byte ", got - native.begin(), " is ", int(*got), ", not ", int(*other));
  }

  static Writer converter(Type from, Type to, int64_t count) {
    return [=](Builder& k, Int input, Int output) {
      k.for_each_vector(count, [&](int lanes) {
        k.store(output + 0, k.load(input + 0, lanes, from), lanes, to);
        k.advance(input, lanes * size_of(from));
        k.advance(output, lanes * size_of(to));
      });
    };
  }
};

TEST_P(TypedOperations, LoadsConvertEveryValue) {
  std::vector<uint16_t> all(1 << 16);
  std::iota(all.begin(), all.end(), 0);
  for (const Type type : kAllTypes) {
    const int64_t count = (size_of(type) == 1 ? 512 : 2 << 16) / size_of(type);
    EXPECT_EQ(difference(bytes_of(all), 4 * count, converter(type, Type::f32, count)), "")
        << to_text(type);
  }
}

TEST_P(TypedOperations, StoresRoundAndSaturate) {
  for (const Type type : kAllTypes) {
    std::vector<float> values = rounding_cases();
    if (type == Type::bf16 && GetParam().has_bf16) {  // Its instruction flushes them.
      std::erase_if(values, [](float value) { return std::fpclassify(value) == FP_SUBNORMAL; });
    }
    const int64_t count = std::ssize(values);
    EXPECT_EQ(
        difference(bytes_of(values), count * size_of(type), converter(Type::f32, type, count)), "")
        << to_text(type);
  }
}

TEST_P(TypedOperations, PartialLoadsReadNothingFurtherAndZeroTheRest) {
  for (const Type type : kAllTypes) {
    for (int count = 1; count <= GetParam().lanes; ++count) {
      const auto write = [&](Builder& k, Int input, Int output) {
        k.store(output + 0, k.load(input + 0, count, type));
        k.store(output + 64, k.load_bits(input + 0, count, type));
        k.store(output + 128, k.broadcast(input + (count - 1) * size_of(type), type));
      };
      ASSERT_EQ(difference(harsh_bytes(count * size_of(type)), 192, write), "")
          << count << " of " << to_text(type);
    }
  }
}

TEST_P(TypedOperations, PartialStoresWriteNothingFurtherAndKeepTheirSource) {
  for (const Type type : kAllTypes) {
    for (int count = 1; count <= GetParam().lanes; ++count) {
      for (const auto store :
           {&Builder::store_bits, static_cast<decltype(&Builder::store_bits)>(&Builder::store)}) {
        const auto write = [&](Builder& k, Int input, Int output) {
          const Vec value = k.load(input + 0);
          (k.*store)(output + 64, value, count, type);
          k.store(output + 0, value);
        };
        ASSERT_EQ(difference(bf16_bytes(64), 64 + count * size_of(type), write), "")
            << count << " of " << to_text(type);
      }
    }
  }
}

// Rounding to bf16 uses the mask register that is also shared by lane counts without their own.
TEST_P(TypedOperations, MoreCountsThanMasksAndFarOffsets) {
  constexpr int64_t kFar = int64_t{5} << 40;
  for (const Type type : kAllTypes) {
    const auto write = [&](Builder& k, Int input, Int output) {
      k.advance(input, -kFar);
      k.advance(output, kFar);
      for (int count = 1; count <= k.lanes(); ++count) {
        const Vec value = k.load(input + kFar, count, type == Type::f32 ? Type::bf16 : type);
        k.store(output + (64 * (count - 1) - kFar), value * 0.77F, count, type);
      }
    };
    EXPECT_EQ(difference(bf16_bytes(64), 1024, write), "") << to_text(type);
  }
}

std::vector<Product> products_of(const Target& target) {
  std::vector products{Product::s16};
  if (target.has_u8s8) products.push_back(Product::u8s8);
  if (target.has_s8s8) products.push_back(Product::s8s8);
  if (target.has_bf16) products.push_back(Product::bf16);
  return products;
}

Bytes factors_for(Product product, int64_t count) {
  return is_integer(product) ? harsh_bytes(count) : bf16_bytes(count);
}

TEST_P(TypedOperations, DotProductsInTilesOfEveryShape) {
  for (const Product product : products_of(GetParam())) {
    for (int width = 1; width <= 4; ++width) {
      for (int height = 1; height * width <= GetParam().registers - 4; ++height) {
        const int64_t count = int64_t{width} * height;
        const auto write = [&](Builder& k, Int input, Int output) {
          std::vector<Vec> sums(count);
          for (int64_t i = 0; i < count; ++i) sums[i] = k.load(input + i * 8);
          std::vector<std::optional<Address>> rows(height);
          for (int64_t i = 0; i < height; ++i) rows[i] = input + i * 12;
          accumulate_tile(k, {sums, rows, input + 256, product});
          accumulate_tile(
              k, {sums, rows, input + 128, product, kMaxLanes, most_gemm_steps(k.target()), 24});
          k.accumulate(sums[0], k.load(input + 100), k.constant_bits(0x3f81bf83), product);
          for (int64_t i = 0; i < count; ++i) k.store(output + i * 64, sums[i]);
        };
        ASSERT_EQ(difference(factors_for(product, 512), count * 64, write), "")
            << "product " << int(product) << ", " << height << "x" << width;
      }
    }
  }
}

// The test above trusts the interpreter, so this one compares with known numbers.
TEST_P(TypedOperations, DotProductsGiveKnownSums) {
  const auto dot = [](Product product, uint32_t a, uint32_t b, uint32_t sum) {
    const auto write = [&](Builder& k, Int /*input*/, Int output) {
      const Vec total = k.variable(k.constant_bits(sum));
      k.accumulate(total, k.constant_bits(a), k.constant_bits(b), product);
      k.store(output + 0, total, 1);
    };
    return read_bits(run(GetParam(), Bytes(1), 4, write).data(), Type::s32);
  };
  EXPECT_EQ(dot(Product::s16, 0xff0100ff, 0x007fff80, 5), uint32_t(-255 * 127 + 255 * -128 + 5));
  if (GetParam().has_s8s8) {
    EXPECT_EQ(dot(Product::s8s8, 0x80ff017f, 0x80808080, 1), 1U + 128 * (128 + 1 - 1 - 127));
  }
  if (!GetParam().has_u8s8) return;
  EXPECT_EQ(dot(Product::u8s8, 0xffffffff, 0x80808080, 0x80000000), 0x80000000 - 4 * 255 * 128);
  if (!GetParam().has_bf16) return;
  EXPECT_EQ(dot(Product::bf16, 0x40004040, 0x40a0c0e0, 0x3f800000),
            std::bit_cast<uint32_t>(2.F * 5 + 3 * -7 + 1));
}

ON_NATIVE_TYPED_BACKENDS(TypedOperations);

using MatrixOperations = TypedOperations;

// The last rows of the input and of the output end at the guard pages.
TEST_P(MatrixOperations, InEveryShape) {
  for (const Product product : {Product::u8s8, Product::bf16}) {
    for (int rows = 1; rows <= MatrixShape::kMost; ++rows) {
      for (const int depth : {rows, 17 - rows, 16}) {
        constexpr int64_t kBytes = 2048;
        const int64_t far = rows % 2 == 0 ? 0 : int64_t{3} << 33;
        const int inputs = MatrixShape::kInputs + rows % 2;
        const int weights = MatrixShape::kWeights + depth % 2;
        const auto write = [&](Builder& k, Int input, Int output) {
          k.set_matrix_shape({rows, depth});
          k.configure_matrices();
          k.advance(input, -far);
          k.load_matrix(inputs, input + (far + kBytes - int64_t{4} * depth), -72);
          k.load_matrix(weights, input + (far + kBytes - int64_t{64} * depth), 64);
          for (int sums = 0; sums < 4; ++sums) {
            k.load_matrix(sums, input + far, int64_t{4} * sums);
            if (sums == 3) k.zero_matrix(sums);
            k.accumulate_matrix(sums, inputs, weights, product);
            k.store_matrix(output + int64_t{64} * sums, 256, sums);
          }
          k.release_matrices();
        };
        ASSERT_EQ(difference(factors_for(product, kBytes), int64_t{256} * rows, write), "")
            << "product " << int(product) << ", " << rows << " rows, depth " << depth;
      }
    }
  }
}

ON_BACKENDS(MatrixOperations, kAmx);

}  // namespace
}  // namespace tilefold::impl::jit
