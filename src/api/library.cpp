// This file defines the C functions that concern the whole library.
#include "api/arguments.hpp"
#include "api/status.hpp"
#include "base/thread_pool.hpp"
#include "ops/core/plan_cache.hpp"

using namespace tilefold::impl;
using api::guarded;
using api::required;

const char* tilefold_version() { return TILEFOLD_VERSION; }

tilefold_status tilefold_get_isa(const char** name) {
  return guarded("get_isa", [&] { required(name, "name") = isa_name(host_cpu().target.isa); });
}

tilefold_status tilefold_set_num_threads(int32_t count) {
  return guarded("set_num_threads", [&] { set_default_workers(count); });
}

int32_t tilefold_get_num_threads() {
  int32_t count = 1;
  guarded("get_num_threads", [&] { count = default_executor().workers; });
  return count;
}

size_t tilefold_set_cache_limit(size_t bytes) { return set_cache_limit(bytes); }
