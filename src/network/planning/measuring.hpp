// Has a convolution measure its result for an instance or group norm, which then need not read it.
// That changes no bit, so it is done wherever it is faster.
#pragma once

#include "network/planning/action.hpp"
#include "network/planning/storage.hpp"

namespace tilefold::impl::network {

// `writer` is the last action of the convolution that gives `value`. The result is the operands of
// the norm's coefficients: a table of moments, or nothing.
std::vector<View> measure_while_writing(const View& value, Action& writer, Storage& storage);

}  // namespace tilefold::impl::network
