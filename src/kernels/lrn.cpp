#include "kernels/lrn.hpp"

#include "base/arithmetic.hpp"
#include "kernels/math.hpp"

namespace tilefold::impl {
namespace {

using jit::Builder;
using jit::Int;
using jit::Vec;

class LrnWriter {
 public:
  LrnWriter(Builder& k, const LrnSpec& spec) : k_(k), spec_(spec) {
    const LrnSpec::RowStrides& strides = spec.row_strides;
    tap_bytes_ = follow(offsetof(LrnArguments, tap_bytes), strides.taps);
    to_ = follow(offsetof(LrnArguments, to), strides.to);
    if (spec.stage >= LrnStage::output) x_ = follow(offsetof(LrnArguments, x), strides.x);
    if (spec.stage >= LrnStage::terms) g_ = follow(offsetof(LrnArguments, g), strides.g);
    if (spec.stage == LrnStage::terms) {
      terms_ = follow(offsetof(LrnArguments, terms), strides.terms);
    }
    for (const LrnSpec::Prefetch& prefetch : spec.prefetches) {
      const size_t field = offsetof(LrnArguments, prefetched) + prefetch.pointer * sizeof(float*);
      prefetched_.push_back(follow(field, prefetch.row_stride));
      k.advance(prefetched_.back(), prefetch.distance * kFloatBytes);
    }
  }

  void write() {
    const int64_t length = spec_.length;
    const int64_t group = even_block(ceil_div(length, k_.lanes()), most_strands()) * k_.lanes();
    const int64_t groups = (length - 1) / group;  // Before the last, which may be short.
    k_.repeat(k_.argument(offsetof(LrnArguments, rows)), [&] {
      k_.repeat(groups, [&] {
        write_group(group);
        for (const Cursor& cursor : cursors_) k_.advance(cursor.at, group * kFloatBytes);
      });
      write_group(length - groups * group);
      for (const Cursor& cursor : cursors_) {
        k_.advance(cursor.at, (cursor.row_stride - groups * group) * kFloatBytes);
      }
    });
  }

 private:
  struct Cursor {
    Int at;
    int64_t row_stride;
  };

  struct Powers {
    Vec scale;       // w^-beta
    Vec reciprocal;  // 1 / w, for the terms alone.
  };

  Int follow(size_t field, int64_t row_stride) {
    return cursors_.emplace_back(Cursor{k_.argument(field), row_stride}).at;
  }

  // The vectors that are worked on at once, for the registers that each needs.
  int most_strands() const {
    const float beta = spec_.formula.beta;
    const bool general = beta != 0.75F && beta != 0.5F && beta != 1;
    return k_.target().registers / (general ? math::kMathRegisters : 4);
  }

  void write_group(int64_t floats) {
    const auto vectors = static_cast<int>(ceil_div(floats, k_.lanes()));
    const auto lanes = [&](int i) { return int(nth_block(floats, k_.lanes(), i).size()); };
    std::vector<Vec> sums(vectors);
    const Int table = k_.argument(offsetof(LrnArguments, taps));
    for (int tap = 0; tap < spec_.taps; ++tap) {
      const Int from = k_.load_int(table + tap * int64_t{sizeof(float*)});
      k_.advance(from, tap_bytes_);
      for (int i = 0; i < vectors; ++i) {
        const Vec value = k_.load(from + i * k_.vector_bytes(), lanes(i));
        if (spec_.squares) {
          sums[i] = tap == 0 ? value * value : fma(value, value, sums[i]);
        } else {
          sums[i] = tap == 0 ? value : sums[i] + value;
        }
      }
    }
    for (int64_t bytes = 0; bytes < floats * kFloatBytes; bytes += kLineBytes) {
      for (const Int pointer : prefetched_) k_.prefetch_l2(pointer + bytes);
    }
    k_.interleave(vectors, [&](int i) { finish(sums[i], i * k_.vector_bytes(), lanes(i)); });
  }

  void finish(Vec sum, int64_t bytes, int lanes) {
    const auto load = [&](Int from) { return k_.load(from + bytes, lanes); };
    const auto store = [&](Int to, Vec value) { k_.store(to + bytes, value, lanes); };
    switch (spec_.stage) {
      case LrnStage::sum: return store(to_, sum);
      case LrnStage::output: {
        const Vec scale = powers(sum).scale;
        return store(to_, load(x_) * scale);
      }
      case LrnStage::terms: {
        const auto [scale, reciprocal] = powers(sum);
        const Vec scaled = load(g_) * scale;
        store(to_, scaled);
        return store(terms_, load(x_) * reciprocal * scaled);
      }
      case LrnStage::gradient: {
        const Vec factor = load(x_) * (2 * spec_.formula.scale * spec_.formula.beta);
        return store(to_, fnma(factor, sum, load(g_)));
      }
    }
  }

  Powers powers(Vec sum) const {
    const auto [scale, beta, k] = spec_.formula;
    const bool both = spec_.stage == LrnStage::terms;
    const Vec w = fma(sum, scale, k);
    if (beta == 0.75F) {
      // One root from the divider and one from the multipliers keeps both busy.
      const Vec root = math::rsqrt(sqrt(w));
      const Vec square = root * root;
      return {square * root, both ? square * square : Vec{}};
    }
    if (beta == 0.5F) {
      const Vec root = math::rsqrt(w);
      return {root, both ? root * root : Vec{}};
    }
    if (beta == 1) {
      const Vec reciprocal = 1.F / w;
      return {reciprocal, reciprocal};
    }
    return {math::pow(w, -beta), both ? 1.F / w : Vec{}};
  }

  Builder& k_;
  const LrnSpec& spec_;
  std::vector<Cursor> cursors_;
  std::vector<Int> prefetched_;
  Int tap_bytes_;
  Int x_;
  Int g_;
  Int to_;
  Int terms_;
};

}  // namespace

LrnKernel generate_lrn(const Target& target, const LrnSpec& spec) {
  Builder k(target);
  LrnWriter(k, spec).write();
  return LrnKernel(k);
}

}  // namespace tilefold::impl
