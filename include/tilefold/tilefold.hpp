// Tilefold's C++20 API: a header-only layer over the C ABI, whose header states the contracts.
#pragma once

#include "tilefold/cpp/conv.hpp"
#include "tilefold/cpp/group_norm.hpp"
#include "tilefold/cpp/lrn.hpp"
#include "tilefold/cpp/network.hpp"
#include "tilefold/cpp/pool.hpp"
#include "tilefold/cpp/reorder.hpp"
#include "tilefold/cpp/softmax.hpp"
