#include "cli/settings.hpp"

#include "cli/post_ops.hpp"
#include "cli/text.hpp"

namespace tilefold::cli {
namespace {

constexpr std::array kDirections = {
    Direction{.name = "FWD_B", .has_bias = true},
    Direction{.name = "FWD_D"},
    Direction{.name = "FWD_I", .inference = true},
    Direction{.name = "BWD_D", .pass = TILEFOLD_BACKWARD_DATA},
    Direction{.name = "BWD_W", .pass = TILEFOLD_BACKWARD_WEIGHTS},
    Direction{.name = "BWD_WB", .pass = TILEFOLD_BACKWARD_WEIGHTS, .has_bias = true},
};

void set_direction(Settings& settings, const std::string& value) {
  settings.direction = parse_direction(value);
}

void set_types(Settings& settings, const std::string& value) {
  const std::vector<std::string> types = split(value, ':');
  if (types.size() != 1 && types.size() != 3) {
    throw UsageError("give one type, or three as src:wei:dst");
  }
  for (const std::string& type : types) require_type(settings, type);
}

// The older spelling of --dt, without colons: u8s8f32.
void set_joined_types(Settings& settings, const std::string& value) {
  if (!is_one_of(value, "f32 f32f32f32")) settings.lack("a type other than f32");
}

void set_bias_type(Settings& settings, const std::string& value) {
  settings.bias_by_type = value != "undef";
  if (settings.bias_by_type) require_type(settings, value);
}

void set_algorithm(Settings& settings, const std::string& value) {
  settings.algorithm = lower_case(value);
  if (!is_one_of(settings.algorithm, "auto direct wino winograd across within")) {
    throw UsageError("the algorithms are auto, direct and wino, and for lrn across and within");
  }
}

void set_weights_tag(Settings& settings, const std::string& value) {
  if (value != "any") settings.weights_tag = require_tag(settings, value);
}

template <Tag Settings::*member>
void set_tag(Settings& settings, const std::string& value) {
  settings.*member = require_tag(settings, value);
}

void set_strides(Settings& settings, const std::string& value) {
  const std::vector<std::string> tensors = split(value, ':');
  if (tensors.size() != settings.strides.size()) {
    throw UsageError("give SRC:WEI:DST, each empty or like 3200x1x160x16");
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].empty()) continue;
    for (const std::string& stride : split(tensors[i], 'x')) {
      settings.strides[i].push_back(parse_integer(stride));
    }
  }
}

void set_batch(Settings& settings, const std::string& value) {
  settings.batch = parse_integer(value);
}

void set_post_ops(Settings& settings, const std::string& value) {
  for (const std::string& entry : split(value, '+')) add_post_op(settings, entry);
}

void set_quantisation(Settings& settings, const std::string& /*value*/) {
  settings.lack("scales or zero points");
}

void set_rounding(Settings& settings, const std::string& value) {
  if (!value.ends_with("environment")) settings.lack("a rounding mode");
}

void set_cold_cache(Settings& settings, const std::string& value) {
  if (value != "none") settings.lack("--cold-cache (bench has --in-sequence)");
}

constexpr std::string_view kConvolutions = "conv deconv";
constexpr std::array kFlags = {
    ProblemFlag{"dir", set_direction},
    ProblemFlag{"dt", set_types},
    ProblemFlag{"cfg", set_joined_types},
    ProblemFlag{"bia-dt", set_bias_type, kConvolutions},
    ProblemFlag{"alg", set_algorithm},
    ProblemFlag{"stag", set_tag<&Settings::input_tag>, kConvolutions},
    ProblemFlag{"wtag", set_weights_tag, kConvolutions},
    ProblemFlag{"dtag", set_tag<&Settings::output_tag>, kConvolutions},
    ProblemFlag{"tag", set_tag<&Settings::tag>, "lrn"},
    ProblemFlag{"strides", set_strides, kConvolutions},
    ProblemFlag{"mb", set_batch},
    ProblemFlag{"attr-scales", set_quantisation},
    ProblemFlag{"attr-zero-points", set_quantisation},
    ProblemFlag{"attr-rounding-mode", set_rounding},
    ProblemFlag{"attr-post-ops", set_post_ops, kConvolutions},
    ProblemFlag{"cold-cache", set_cold_cache},
};

}  // namespace

Direction parse_direction(std::string_view text) {
  for (const Direction& direction : kDirections) {
    if (lower_case(direction.name) == lower_case(text)) return direction;
  }
  throw UsageError("the directions are FWD_B, FWD_D, FWD_I, BWD_D, BWD_W and BWD_WB");
}

void require_type(Settings& settings, const std::string& type) {
  if (!is_one_of(type, "f32 f64 f16 bf16 f8_e5m2 f8_e4m3 f4_e2m1 f4_e3m0 e8m0 s32 s8 u8 s4 u4")) {
    throw UsageError("'" + type + "' is not a type, such as f32");
  }
  if (type != "f32") settings.lack("a type other than f32");
}

Tag require_tag(Settings& settings, const std::string& text) {
  const std::optional<Tag> tag = parse_tag(text);
  if (!tag) settings.lack("a blocked layout");
  return tag.value_or("axb");
}

const ProblemFlag* find_problem_flag(std::string_view name) {
  for (const ProblemFlag& flag : kFlags) {
    if (flag.name == name) return &flag;
  }
  return nullptr;
}

}  // namespace tilefold::cli
