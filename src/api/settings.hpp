// These convert the options of the operations that are both layers and nodes of a network. Each is
// defined beside its layer's C functions.
#pragma once

#include "ops/conv/settings.hpp"
#include "ops/lrn/problem.hpp"
#include "ops/pool/problem.hpp"
#include "tilefold/tilefold.h"

namespace tilefold::impl::api {

conv::Settings to_conv_settings(const tilefold_conv_options* pointer);
lrn::Settings to_lrn_settings(const tilefold_lrn_options* pointer);
pool::Settings to_pool_settings(const tilefold_pool_options& options);

}  // namespace tilefold::impl::api
