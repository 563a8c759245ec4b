// These functions spell a call as arguments of the `tilefold` command, for the log that
// TILEFOLD_VERBOSE turns on. A function that gives whole flags puts a space before each.
#pragma once

#include <string>

#include "ops/core/call.hpp"
#include "ops/core/post_op_chain.hpp"

namespace tilefold::impl {

// Spells a number without a plus sign, which the command would take for the end of a list's entry.
std::string real_text(float value);

// Joins the first `rank` values with an x, as in 2x3x4.
std::string crossed(const std::array<int64_t, kMaxRank>& values, int rank);

// Gives the name of the layout that is nearest to the tensor's.
std::string tag_of(const Tensor& tensor);

const char* direction_of(Pass pass, bool has_bias);

std::string layout_flags(const Tensor& input, const Tensor* weights, const Tensor& output);
std::string post_op_flag(std::span<const PostOpSetting> post_ops, std::span<const Tensor> operands,
                         int rank);

// Spells the scales and zero points. Where the input or output has several, they go along `axis`.
std::string quantization_flags(const Quantizations& all, int axis);

// These two spell an axis's letter (d, h or w) and its sizes. Axis 0 is the first spatial one.
std::string axis_letter(const Shape& shape, int axis);
std::string axis_descriptor(const Shape& input, const Shape& output, int axis, int64_t taps,
                            int64_t stride, int64_t dilation, int64_t padding);

}  // namespace tilefold::impl
