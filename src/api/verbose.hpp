// TILEFOLD_VERBOSE=1: a line on stderr for each run, in the words of the tilefold command.
#pragma once

#include <chrono>
#include <string>

#include "base/environment.hpp"
#include "ops/conv/layer.hpp"
#include "ops/conv/training.hpp"
#include "ops/lrn/layer.hpp"
#include "ops/pool/layer.hpp"
#include "ops/reorder/reorder.hpp"

namespace tilefold::impl::api {

// What a convolution was made from. The tensors' data is long gone.
struct ConvRecipe {
  Tensor weights;
  std::optional<Tensor> bias;
  conv::Settings settings;
};

struct PoolRecipe {
  pool::Settings settings;
  std::vector<conv::PostOpSetting> post_ops;
};

std::string words_of(const ConvRecipe& recipe, const conv::Call& call);
std::string words_of(const conv::Settings& settings, const conv::TrainingCall& call);
std::string words_of(const lrn::Settings& settings, const lrn::Call& call);
std::string words_of(const PoolRecipe& recipe, const pool::Call& call);
std::string words_of(const reorder::Call& call);

void log_run(const std::string& words, int workers, std::chrono::nanoseconds time);

// `recipe` is what words_of needs beside the call.
template <class Layer, class Call, class... Recipe>
void run_and_log(const Layer& layer, const Call& call, const Recipe&... recipe) {
  if (!environment().verbose) return layer.run(call);
  const auto start = std::chrono::steady_clock::now();
  layer.run(call);
  const auto time = std::chrono::steady_clock::now() - start;
  try {
    log_run(words_of(recipe..., call), call.resources.executor.workers, time);
  } catch (const std::bad_alloc&) {  // The result is written, so the call must not fail now.
  }
}

}  // namespace tilefold::impl::api
