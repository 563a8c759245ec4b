// The quantizer turns int8's scales and zero points into steps of an ordinary convolution. The
// scales and the output's zero point become post-ops. The input's zero point goes into staging,
// Winograd's transform or the start of the sums. The values come with each call, and the quantizer
// lays them out in scratch for the kernels.
#pragma once

#include "ops/conv/weights/panels.hpp"
#include "ops/core/post_op_chain.hpp"
#include "ops/core/scratch.hpp"

namespace tilefold::impl::conv {

class Quantizer {
 public:
  static void require_counts(const Problem& problem, const Quantizations& given);

  // `variant` encodes which scales and zero points a call has, and `add_steps` adds their post-ops
  // to a problem. Neither reads the values, on which kernels do not depend.
  static int variant(const Quantizations& given);
  static void add_steps(Problem& problem, const Quantizations& given);

  enum class Use { direct, winograd };

  Quantizer(const Problem& problem, const Panels& panels, Use use, ScratchLayout& layout);
  static int64_t scratch_bytes(const Problem& problem, const Panels& panels);

  // Writes a call's values to scratch and points `pointers` at them. `tensors` becomes its table of
  // the epilogue's tensors.
  void lay_out(Pointers& pointers, TensorPointers& tensors, std::byte* scratch) const;

 private:
  void lay_out_post_ops(const Quantizations& given, TensorPointers& tensors,
                        std::byte* scratch) const;
  void lay_out_padding(const Quantization& input, uint8_t* padding) const;
  void lay_out_starts(const Pointers& pointers, int32_t* starts) const;
  void subtract_tap(const Pointers& pointers, int64_t tap, uint32_t* starts) const;

  Panels panels_;
  std::array<Axis, kAxes> axes_;
  Point taps_;
  Point phases_;  // On each axis, the number of phases that have taps.
  int64_t groups_;
  int64_t tensor_count_;
  bool offsets_inputs_;
  bool pads_;
  int32_t shift_;  // From the input as it is stored to the unsigned bytes that are multiplied.

  Slot<float> factors_;
  Slot<int32_t> offsets_;  // For each input channel.
  Slot<uint8_t> padding_;  // One staged pixel of each group.
  Slot<int32_t> starts_;   // [phase][column], after a row of zeros for phases without taps.
};

}  // namespace tilefold::impl::conv
