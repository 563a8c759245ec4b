// Generates the kernels that a Copier chooses among.
#pragma once

#include "base/arithmetic.hpp"
#include "kernels/common/copy.hpp"

namespace tilefold::impl {

struct CopySpec {
  int64_t channels;
  RunStrides from;
  RunStrides to;
  Conversion conversion;
  Rescaling rescaling;
  int64_t padding;

  bool has_offsets() const { return conversion == Conversion::add_offset; }
  bool has_table() const { return has_offsets() || !rescaling.empty(); }
  bool converts() const {
    return conversion == Conversion::value && (from.type != to.type || !rescaling.empty());
  }
  bool keeps_bits() const { return conversion == Conversion::value && !converts() && padding == 0; }

  // The lanes of a vector need adjacent elements, and terms that are adjacent or the same.
  bool is_contiguous() const {
    return from.channel == 1 && to.channel == 1 && rescaling.strides.channel <= 1;
  }
  bool transposes() const {
    return !is_contiguous() && rescaling.strides.channel <= 1 && rescaling.strides.pixel <= 1 &&
           ((from.pixel == 1 && to.channel == 1) || (from.channel == 1 && to.pixel == 1));
  }

  // Elements that need no rounding are put together in words before they are transposed.
  int per_word() const {
    return converts() || padding > 0 ? 1 : int(kFloatBytes / size_of(to.type));
  }
  bool moves_words() const {
    return is_contiguous() && !converts() && !has_offsets() && padding == 0;
  }

  // Gives the channels that one instruction moves, if there is no transposition.
  int width(int lanes) const {
    return moves_words() ? lanes * per_word() : is_contiguous() ? lanes : 1;
  }
};

using CopyKernel = jit::Kernel<CopyArguments>;

// Each step of these moves so many pixels. The second needs a spec that `transposes`.
CopyKernel generate_plain_copy(const Target& target, const CopySpec& spec, int pixels);
CopyKernel generate_transposing_copy(const Target& target, const CopySpec& spec, int pixels);

}  // namespace tilefold::impl
