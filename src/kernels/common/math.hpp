// Elementary functions in the kernel language. Each is good to a few units in the last place,
// propagates NaN, and needs at most kMathRegisters registers beside its argument's.
#pragma once

#include "jit/builder.hpp"

namespace tilefold::impl::math {

constexpr int kMathRegisters = 8;

using jit::Vec;

Vec abs(Vec x);
Vec round(Vec x);  // Ties go to even.
Vec exp(Vec x);
Vec log(Vec x);
Vec pow(Vec x, float exponent);       // Its error grows in step with a large exponent.
bool is_quick_power(float exponent);  // Whether `pow` needs only a few plain operations for it.
Vec erf(Vec x);
Vec tanh(Vec x);
Vec elu(Vec x, float alpha);
Vec gelu_erf(Vec x);
Vec gelu_tanh(Vec x);
Vec mish(Vec x);
Vec softplus(Vec x);

// These two need only four registers.
Vec logistic(Vec x);
Vec times_logistic(Vec factor, Vec x);

// These two branch, so they cannot be interleaved. They are slower from 2^20 on.
Vec sin(Vec x);
Vec cos(Vec x);

}  // namespace tilefold::impl::math
