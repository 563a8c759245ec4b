// The pieces from which operations spell a call as arguments of the `tilefold` command, for the log
// that TILEFOLD_VERBOSE turns on. A function that gives whole flags puts a space before each.
#pragma once

#include <string>

#include "ops/core/call.hpp"
#include "ops/core/post_op_chain.hpp"

namespace tilefold::impl {

// Gives a number without a plus sign, which would end a post-op or a scale.
std::string real_text(float value);

// Gives the first values with an x between them, as in 2x3x4.
std::string crossed(const std::array<int64_t, kMaxRank>& values, int rank);

// Gives the name of the layout that is nearest to the tensor's.
std::string tag_of(const Tensor& tensor);

const char* direction_of(Pass pass, bool has_bias);

std::string layout_flags(const Tensor& input, const Tensor* weights, const Tensor& output);
std::string post_op_flag(std::span<const PostOpSetting> post_ops, std::span<const Tensor> operands,
                         int rank);

// Scales and zero points that are not common go along `axis`.
std::string quantization_flags(const Quantizations& all, int axis);

// These two count only the spatial axes.
std::string axis_letter(const Shape& shape, int axis);
std::string axis_words(const Shape& input, const Shape& output, int axis, int64_t taps,
                       int64_t stride, int64_t dilation, int64_t padding);

}  // namespace tilefold::impl
