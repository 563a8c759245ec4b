#include "kernels/common/epilogue.hpp"

#include <algorithm>
#include <stdexcept>

#include "base/arithmetic.hpp"
#include "jit/overlap.hpp"
#include "kernels/common/math.hpp"

namespace tilefold::impl {
namespace {

using jit::Address;
using jit::Builder;
using jit::Int;
using jit::Vec;
using Kind = PostOpKind;

constexpr int kSmallTile = 6;  // With math::kMathRegisters, so many vectors fit any target.

// One vector of a tile.
struct Cell {
  int row;
  int column;
  int channel;
  int count;

  int64_t bytes_into(const Epilogue::Access& tensor) const {
    return (row * tensor.row + column * tensor.column + channel * tensor.channel) *
           size_of(tensor.type);
  }
};

std::vector<Cell> cells_of(const TileShape& shape, const TilePlace& place, int lanes) {
  std::vector<Cell> cells;
  for (int row = 0; row < shape.rows; ++row) {
    for (int column = 0; column < shape.columns; ++column) {
      for (int channel = 0; channel < shape.channels; channel += lanes) {
        cells.push_back({row, column, place.first_channel + channel,
                         std::min(lanes, shape.channels - channel)});
      }
    }
  }
  return cells;
}

Int locate(Builder& k, const Epilogue& epilogue, int index, const TilePlace& place) {
  const Epilogue::Access& tensor = epilogue.tensors[index];
  const Int origin = k.load_int(k.argument(place.tensors_field) + index * int64_t{sizeof(float*)});
  const auto move = [&](const std::optional<Int>& coordinate, int64_t stride) {
    if (!coordinate || stride == 0) return;
    k.advance(origin, k.scaled(*coordinate, stride * size_of(tensor.type)));
  };
  move(place.sheet, tensor.sheet);
  move(place.row, tensor.row);
  move(place.column, tensor.column);
  move(place.channel, tensor.channel);
  return origin;
}

Vec relu(Vec x, float slope) {
  if (slope == 0) return max(0.F, x);
  return slope > 0 && slope < 1 ? max(x, x * slope) : select_less(0.F, x, x, x * slope);
}

Vec hardsigmoid(const PostOp& op, Vec x) { return min(1.F, max(0.F, fma(x, op.alpha, op.beta))); }

// Applies a post-op to x. Only a sum and those that take an operand use y.
// min and max return their second argument for NaN, so x goes second.
// There is no default case, so that the compiler names a post-op whose formula is missing.
Vec formula(const PostOp& op, Vec x, Vec y) {
  switch (op.kind) {
    case Kind::relu: return relu(x, op.alpha);
    case Kind::clip: return min(op.beta, max(op.alpha, x));
    case Kind::elu: return math::elu(x, op.alpha);
    case Kind::gelu_erf: return math::gelu_erf(x);
    case Kind::gelu_tanh: return math::gelu_tanh(x);
    case Kind::swish: return math::times_logistic(x, op.alpha == 1 ? x : x * op.alpha);
    case Kind::hardswish: return x * hardsigmoid(op, x);
    case Kind::hardsigmoid: return hardsigmoid(op, x);
    case Kind::logistic: return math::logistic(x);
    case Kind::tanh: return math::tanh(x);
    case Kind::mish: return math::mish(x);
    case Kind::linear: return fma(x, op.alpha, op.beta);
    case Kind::abs: return math::abs(x);
    case Kind::square: return x * x;
    case Kind::sqrt: return sqrt(x);
    case Kind::exp: return math::exp(x);
    case Kind::log: return math::log(x);
    case Kind::soft_relu:
      return op.alpha == 1 ? math::softplus(x) : math::softplus(x * op.alpha) / op.alpha;
    case Kind::pow: {
      const Vec power = op.beta == 0 ? select_equal(x, x, 1.F, x) : math::pow(x, op.beta);
      return op.alpha == 1 ? power : power * op.alpha;
    }
    case Kind::round: return math::round(x);
    case Kind::erf: return math::erf(x);
    case Kind::sin: return math::sin(x);
    case Kind::cos: return math::cos(x);
    case Kind::sum: return fma(op.beta == 0 ? y : y - op.beta, op.alpha, x);
    case Kind::add: return x + y;
    case Kind::sub: return x - y;
    case Kind::mul: return x * y;
    case Kind::div: return x / y;
    case Kind::min: return select_equal(y, y, min(y, x), y);
    case Kind::max: return select_equal(y, y, max(y, x), y);
    case Kind::prelu: return select_less(0.F, x, x, x * y);
  }
  throw std::logic_error("a post-op has no formula");
}

// Whether a formula needs so few registers that it can be applied to a whole tile of sums at once.
// Any other gets the room that the transcendental functions need.
bool fits_beside_a_tile(const PostOp& op) {
  return is_simple(op) || op.kind == Kind::swish || op.kind == Kind::logistic ||
         op.kind == Kind::gelu_tanh;
}

void combine_tile(Builder& k, const Epilogue& epilogue, const PostOp& op, const TilePlace& place,
                  const std::vector<Cell>& cells, std::vector<Vec>& values) {
  const Epilogue::Access& tensor = epilogue.tensors[op.tensor];
  const Int origin = locate(k, epilogue, op.tensor, place);
  // Cells that read the same operand, as all pixels do of a bias, share one load.
  std::vector<bool> done(cells.size());
  for (size_t first = 0; first < cells.size(); ++first) {
    if (done[first]) continue;
    const Cell& cell = cells[first];
    const Address address = origin + cell.bytes_into(tensor);
    const Type type = op.sum_type.value_or(tensor.type);
    const Vec y =
        tensor.channel == 0 ? k.broadcast(address, type) : k.load(address, cell.count, type);
    for (size_t i = first; i < cells.size(); ++i) {
      if (done[i] || cells[i].bytes_into(tensor) != address.offset) continue;
      if (tensor.channel != 0 && cells[i].count != cell.count) continue;
      values[i] = formula(op, values[i], y);
      done[i] = true;
    }
  }
}

void finish_in_registers(Builder& k, const Epilogue& epilogue, const TileShape& shape,
                         const TilePlace& place, std::vector<Vec>& values) {
  const std::vector<Cell> cells = cells_of(shape, place, k.lanes());
  Type type = epilogue.tensors[0].type;
  if (epilogue.integer_sums && type == Type::s32 && epilogue.post_ops.empty()) {
    type = Type::f32;  // Which stores the bits.
  } else if (epilogue.integer_sums) {
    for (Vec& value : values) value = to_float(value);
  }
  for (const PostOp& op : epilogue.post_ops) {
    if (takes_operand(op.kind) || op.kind == Kind::sum) {
      combine_tile(k, epilogue, op, place, cells, values);
    } else if (is_simple(op) || place.holds_other_vectors) {
      for (Vec& value : values) value = formula(op, value, value);
    } else {
      apply_overlapped(k, values, k.target().registers - static_cast<int>(values.size()),
                       [&](Vec x) { return formula(op, x, x); });
    }
  }
  const Int output = locate(k, epilogue, 0, place);
  for (size_t i = 0; i < cells.size(); ++i) {
    k.store(output + cells[i].bytes_into(epilogue.tensors[0]), values[i], cells[i].count, type);
  }
}

// Parks the sums in memory and loops over the pixels, which frees registers and keeps code short.
void finish_by_pixel(Builder& k, const Epilogue& epilogue, const TileShape& shape,
                     const TilePlace& place, const std::vector<Vec>& sums) {
  const auto start_at = [&](const std::optional<Int>& coordinate) {
    return coordinate ? k.pointer(*coordinate + 0) : k.integer(0);
  };
  const Int parked = k.local(std::ssize(sums) * k.vector_bytes());
  for (int64_t i = 0; i < std::ssize(sums); ++i) k.store(parked + i * k.vector_bytes(), sums[i]);
  const Int row = start_at(place.row);
  k.repeat(shape.rows, [&] {
    const Int column = start_at(place.column);
    k.repeat(shape.columns, [&] {
      const int most = kSmallTile * k.lanes();
      for (int first = 0; first < shape.channels; first += most) {
        const int channels = std::min(most, shape.channels - first);
        std::vector<Vec> values;
        for (int channel = first; channel < first + channels; channel += k.lanes()) {
          values.push_back(k.load(parked + channel * kFloatBytes));
        }
        TilePlace here = place;
        here.row = row;
        here.column = column;
        here.first_channel += first;
        finish_in_registers(k, epilogue, {1, 1, channels}, here, values);
      }
      k.advance(parked, round_up(shape.channels, k.lanes()) * kFloatBytes);
      k.advance(column, 1);
    });
    k.advance(row, 1);
  });
}

}  // namespace

bool is_simple(const PostOp& op) {
  constexpr std::array kKinds{
      Kind::relu,   Kind::clip, Kind::hardswish, Kind::hardsigmoid, Kind::linear, Kind::abs,
      Kind::square, Kind::sqrt, Kind::round,     Kind::sum,         Kind::add,    Kind::sub,
      Kind::mul,    Kind::div,  Kind::min,       Kind::max,         Kind::prelu};
  return std::ranges::count(kKinds, op.kind) > 0 ||
         (op.kind == Kind::pow && math::is_quick_power(op.beta));
}

bool parks_sums(const Epilogue& epilogue, int64_t count) {
  constexpr size_t kShortChain = 8;
  return count > kSmallTile && (epilogue.post_ops.size() > kShortChain ||
                                !std::ranges::all_of(epilogue.post_ops, fits_beside_a_tile));
}

void finish_tile(Builder& k, const Epilogue& epilogue, const TileShape& shape,
                 const TilePlace& place, std::vector<Vec> sums) {
  if (parks_sums(epilogue, std::ssize(sums))) {
    finish_by_pixel(k, epilogue, shape, place, sums);
  } else {
    finish_in_registers(k, epilogue, shape, place, sums);
  }
}

Vec load_bias(Builder& k, const Epilogue& epilogue, const TilePlace& place, int lanes) {
  const Epilogue::Access& bias = epilogue.tensors[1];
  const Address address = locate(k, epilogue, 1, place) + 0;
  if (bias.channel != 0) return k.load(address, lanes, bias.type);
  const Address all_lanes = k.reserve_local(k.vector_bytes());
  k.store(all_lanes, k.broadcast(address, bias.type));
  return k.load(all_lanes, lanes);
}

void prefetch_tile(Builder& k, const Epilogue& epilogue, const TileShape& shape,
                   const TilePlace& place, int64_t columns_ahead) {
  for (int index = 0; index < std::ssize(epilogue.tensors); ++index) {
    const Epilogue::Access& tensor = epilogue.tensors[index];
    if (tensor.channel == 0 || tensor.column == 0) continue;
    const Int origin = locate(k, epilogue, index, place);
    const int64_t ahead = columns_ahead * tensor.column * size_of(tensor.type);
    for (const Cell& cell :
         cells_of(shape, place, static_cast<int>(kLineBytes / size_of(tensor.type)))) {
      k.prefetch_l2(origin + (cell.bytes_into(tensor) + ahead));
    }
  }
}

}  // namespace tilefold::impl
