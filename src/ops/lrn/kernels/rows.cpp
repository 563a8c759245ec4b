#include "ops/lrn/kernels/rows.hpp"

#include "base/arithmetic.hpp"

namespace tilefold::impl {
namespace {

using jit::Builder;
using jit::Int;
using jit::Vec;

// This generates the kernel, which takes each row in groups of a few vectors. A group's sum and
// root take longer than the CPU can look ahead, so the kernel begins each group before it finishes
// the previous one, even across the end of a row.
class RowWriter {
 public:
  RowWriter(Builder& k, const LrnRowSpec& spec)
      : k_(k),
        spec_(spec),
        arithmetic_(k, spec.formula, spec.stage >= LrnStage::terms, interleaves() ? 0 : 3),
        group_(even_block(ceil_div(spec.length, k.lanes()), most_vectors()) * k.lanes()),
        last_((spec.length - 1) / group_),
        tap_bytes_{k.argument(offsetof(LrnRowArguments, tap_bytes)), spec.row_strides.taps,
                   spec.types.taps} {
    const LrnRowSpec::RowStrides& strides = spec.row_strides;
    to_ = follow(offsetof(LrnRowArguments, to), strides.to, spec.types.to);
    if (spec.stage >= LrnStage::output) {
      x_ = follow(offsetof(LrnRowArguments, x), strides.x, spec.types.x);
    }
    if (spec.stage >= LrnStage::terms) {
      g_ = follow(offsetof(LrnRowArguments, g), strides.g, spec.types.g);
    }
    if (spec.stage == LrnStage::terms) {
      terms_ = follow(offsetof(LrnRowArguments, terms), strides.terms, Type::f32);
    }
    for (const LrnRowSpec::Prefetch& prefetch : spec.prefetches) {
      const size_t field =
          offsetof(LrnRowArguments, prefetched) + prefetch.pointer * sizeof(float*);
      prefetched_.push_back(follow(field, prefetch.row_stride, prefetch.type));
      k.advance(prefetched_.back().at, prefetch.distance * size_of(prefetch.type));
    }
  }

  void write() {
    for (const Vec sum : sums(0)) begun_.push_back(k_.variable(begin(sum)));
    const auto row_but_its_end = [&] {
      k_.repeat(last_ - 1, [&] { step(0, 0); });
      if (last_ > 0) step(0, last_);
    };
    const Int rows = k_.argument(offsetof(LrnRowArguments, rows));
    k_.advance(rows, -1);
    k_.repeat(rows, [&] {
      row_but_its_end();
      step(last_, 0);
    });
    row_but_its_end();
    finish(last_);
  }

 private:
  struct Cursor {
    Int at;
    int64_t row_stride = 0;
    Type type{};
  };

  Cursor follow(size_t field, int64_t row_stride, Type type) {
    return cursors_.emplace_back(Cursor{k_.argument(field), row_stride, type});
  }

  jit::Address address(const Cursor& cursor, int64_t vector) const {
    return cursor.at + vector * k_.lanes() * size_of(cursor.type);
  }

  Vec operand(const Cursor& cursor, int vector, int count) {
    const jit::Address at = address(cursor, vector);
    return cursor.type == Type::f32 ? k_.operand(at, count) : k_.load(at, count, cursor.type);
  }

  void pass(const Cursor& cursor, int64_t group) {
    const int64_t floats = group == last_ ? cursor.row_stride - last_ * group_ : group_;
    k_.advance(cursor.at, floats * size_of(cursor.type));
  }

  bool has_powers() const {
    return spec_.stage == LrnStage::output || spec_.stage == LrnStage::terms;
  }

  // A general power is a long chain of dependent operations, so those of a group are interleaved.
  bool interleaves() const { return has_powers() && spec_.formula.uses_power(); }
  int most_vectors() const {
    return interleaves() ? k_.target().registers / LrnArithmetic::working_registers(spec_.formula)
                         : 4;
  }

  int64_t floats(int64_t group) const { return nth_block(spec_.length, group_, group).size(); }
  int vectors(int64_t group) const { return int(ceil_div(floats(group), k_.lanes())); }
  int lanes(int64_t group, int i) const {
    return int(nth_block(floats(group), k_.lanes(), i).size());
  }

  void step(int64_t group, int64_t next) {
    const std::vector<Vec> next_sums = sums(next);
    finish(group);
    for (size_t i = 0; i < next_sums.size(); ++i) k_.move_into(begun_[i], begin(next_sums[i]));
  }

  std::vector<Vec> sums(int64_t group) {
    std::vector<Vec> sums(vectors(group));
    const Int table = k_.argument(offsetof(LrnRowArguments, taps));
    for (int tap = 0; tap < spec_.taps; ++tap) {
      const Cursor from{k_.load_int(table + tap * int64_t{sizeof(void*)}), 0, tap_bytes_.type};
      k_.advance(from.at, tap_bytes_.at);
      for (int i = 0; i < vectors(group); ++i) {
        const int count = lanes(group, i);
        if (spec_.squares) {
          const Vec value = k_.load(address(from, i), count, from.type);
          sums[i] = tap == 0 ? value * value : fma(value, value, sums[i]);
        } else {
          sums[i] = tap == 0 ? k_.load(address(from, i), count, from.type)
                             : sums[i] + operand(from, i, count);
        }
      }
    }
    pass(tap_bytes_, group);
    return sums;
  }

  Vec begin(Vec sum) const { return has_powers() ? arithmetic_.base(sum) : sum; }

  void finish(int64_t group) {
    const auto finish_one = [&](int i) {
      finish_vector(begun_[i], i, lanes(group, i));
      for (const Cursor& cursor : prefetched_) {
        if (address(cursor, i).offset % kLineBytes == 0) k_.prefetch_l2(address(cursor, i));
      }
    };
    if (interleaves()) {
      k_.interleave(vectors(group), finish_one);
    } else {
      for (int i = 0; i < vectors(group); ++i) finish_one(i);
    }
    for (const Cursor& cursor : cursors_) pass(cursor, group);
  }

  void finish_vector(Vec begun, int vector, int count) {
    const auto at = [&](const Cursor& from) { return operand(from, vector, count); };
    const auto store = [&](const Cursor& to, Vec value) {
      k_.store(address(to, vector), value, count, to.type);
    };
    if (spec_.stage == LrnStage::sum) return store(to_, begun);
    if (spec_.stage == LrnStage::gradient) {
      const Vec x = at(x_);
      return store(to_, arithmetic_.gradient(begun, x, at(g_)));
    }
    const LrnArithmetic::Powers powers = arithmetic_.powers(begun);
    const Vec scaled = arithmetic_.scaled(powers, at(spec_.stage == LrnStage::terms ? g_ : x_));
    store(to_, scaled);
    if (spec_.stage == LrnStage::terms) store(terms_, arithmetic_.term(powers, scaled, at(x_)));
  }

  Builder& k_;
  const LrnRowSpec& spec_;
  LrnArithmetic arithmetic_;
  int64_t group_;  // Floats in each group but a row's last.
  int64_t last_;   // That group's number.
  Cursor tap_bytes_;
  std::vector<Cursor> cursors_;  // These are a group behind the taps.
  std::vector<Cursor> prefetched_;
  std::vector<Vec> begun_;
  Cursor x_;
  Cursor g_;
  Cursor to_;
  Cursor terms_;
};

}  // namespace

LrnRowKernel generate_lrn_rows(const Target& target, const LrnRowSpec& spec) {
  Builder k(target);
  RowWriter(k, spec).write();
  return LrnRowKernel(k);
}

}  // namespace tilefold::impl
