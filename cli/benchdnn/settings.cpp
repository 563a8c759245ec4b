#include "cli/benchdnn/settings.hpp"

#include <algorithm>

#include "cli/benchdnn/attributes.hpp"
#include "cli/ops/drivers.hpp"
#include "cli/text.hpp"
#include "reference/number_type.hpp"

namespace tilefold::cli {
namespace {

constexpr std::string_view kTypeNames =
    "f32 f64 f16 bf16 f8_e5m2 f8_e4m3 f4_e2m1 f4_e3m0 e8m0 s32 s8 u8 s4 u4 s2 u2 s64";

constexpr std::array kDirections = {
    Direction{.name = "FWD_B", .has_bias = true},
    Direction{.name = "FWD_D"},
    Direction{.name = "FWD_I", .inference = true},
    Direction{.name = "BWD_D", .pass = TILEFOLD_BACKWARD_DATA},
    Direction{.name = "BWD_DW", .pass = TILEFOLD_BACKWARD_DATA},
    Direction{.name = "BWD_W", .pass = TILEFOLD_BACKWARD_WEIGHTS},
    Direction{.name = "BWD_WB", .pass = TILEFOLD_BACKWARD_WEIGHTS, .has_bias = true},
};

void set_direction(Settings& settings, const std::string& value) {
  settings.direction = parse_direction(value);
}

void set_types(Settings& settings, const std::string& value) {
  settings.types.clear();
  for (const std::string& type : split(value, ':')) {
    settings.types.push_back(require_type(settings, type));
  }
  if (settings.types.size() > 3) throw UsageError("give one type, src:dst or src:wei:dst");
}

// Reads --cfg, the older spelling of --dt, which has no colons: u8s8f32.
void set_joined_types(Settings& settings, const std::string& value) {
  std::string parted;
  for (size_t start = 0; start < value.size();) {
    size_t length = 1;
    while (start + length < value.size() && !is_one_of(value.substr(start, length), kTypeNames)) {
      ++length;
    }
    parted.append(start > 0 ? ":" : "").append(value, start, length);
    start += length;
  }
  set_types(settings, parted);
}

void set_input_types(Settings& settings, const std::string& value) {
  const std::vector<std::string> types = split(value, ':');
  settings.input_type = require_type(settings, types[0]);
  for (size_t i = 1; i < types.size(); ++i) {
    settings.more_types.push_back(require_type(settings, types[i]));
  }
}

void set_output_type(Settings& settings, const std::string& value) {
  settings.output_type = require_type(settings, value);
}

void set_bias_type(Settings& settings, const std::string& value) {
  if (value != "undef") settings.bias_type = require_type(settings, value);
}

void set_algorithm(Settings& settings, const std::string& value) {
  settings.algorithm = value;
  std::vector<std::string> lists;
  for (const Driver* driver : kDrivers) {
    if (driver->find_algorithm(value) != nullptr) return;
    if (driver->algorithms.empty()) continue;
    lists.push_back("for " + std::string(driver->name) + ", " + driver->algorithm_list());
  }
  throw UsageError("the algorithms are: " + join(lists, "; "));
}

void set_weights_tag(Settings& settings, const std::string& value) {
  if (value != "any") settings.weights_tag = require_tag(settings, value);
  if (settings.weights_tag.block > 1) settings.lack("blocked weights");
}

template <auto member>
void set_tags(Settings& settings, const std::string& value) {
  const std::vector<std::string> tags = split(value, ':');
  settings.*member = require_tag(settings, tags[0]);
  for (size_t i = 1; i < tags.size(); ++i) {
    settings.more_tags.push_back(require_tag(settings, tags[i]));
  }
}

void set_output_tag(Settings& settings, const std::string& value) {
  if (value != "undef") settings.output_tag = require_tag(settings, value);
}

void set_strides(Settings& settings, const std::string& value) {
  std::vector<std::string> tensors = split(value, ':');
  if (tensors.size() == 2) tensors.insert(tensors.begin() + 1, "");
  if (tensors.size() != settings.strides.size()) {
    throw UsageError("give SRC:WEI:DST or SRC:DST, each empty or like 3200x1x160x16");
  }
  std::ranges::transform(tensors, settings.strides.begin(), parse_strides);
}

void set_batch(Settings& settings, const std::string& value) {
  settings.batch = parse_integer(value);
}

void set_axis(Settings& settings, const std::string& value) {
  settings.axis = parse_integer(value);
}

template <auto member>
void set_real(Settings& settings, const std::string& value) {
  settings.*member = parse_float(value);
}

// Only the reductions that the library lacks have a power.
void set_power(Settings& /*settings*/, const std::string& value) { parse_float(value); }

void set_norm_flags(Settings& settings, const std::string& value) {
  if (value != "none") settings.norm_flags = value;
}

void set_scale_type(Settings& settings, const std::string& value) {
  if (require_type(settings, value) != TILEFOLD_F32) settings.lack("--ss_dt other than f32");
}

void set_bias_mask(Settings& settings, const std::string& value) {
  settings.bias_mask = parse_integer(value);
}

void set_coordinates(Settings& settings, const std::string& value) { settings.coordinates = value; }

void set_axes(Settings& settings, const std::string& value) {
  settings.axes = parse_strides(value);
}

void set_range(Settings& settings, const std::string& value) {
  std::vector<std::string> fields = split(value, ':');
  if (fields.size() == 2) fields.emplace_back();
  if (fields.size() != 3) throw UsageError("give START:STOP or START:STOP:STEP, as in Python");
  const auto field = [&](size_t i, int64_t fallback) {
    return fields[i].empty() ? fallback : parse_integer(fields[i], -kMaxCount);
  };
  const int64_t step = field(2, 1);
  if (step == 0) throw UsageError("the step must not be 0");
  settings.range = {field(0, step > 0 ? 0 : -1), field(1, step > 0 ? INT64_MAX : INT64_MIN), step};
}

void set_padding(Settings& settings, const std::string& value) {
  const std::vector<std::string> sides = split(value, ':');
  for (size_t side = 0; side < 2; ++side) {
    for (const std::string& entry : split(sides[side % sides.size()], 'x')) {
      settings.padding[side].push_back(parse_integer(entry, -kMaxCount));
    }
  }
  if (sides.size() > 2 || settings.padding[0].size() != settings.padding[1].size()) {
    throw UsageError("give BOTH or BEFORE:AFTER, with as many entries in each, as in 1x2:0x3");
  }
}

void set_factor(Settings& settings, const std::string& value) {
  settings.factor = parse_integer(value, 1);
}

void set_in_place(Settings& settings, const std::string& value) {
  if (!is_one_of(value, "true 1 false 0")) throw UsageError("give true or false");
  if (is_one_of(value, "true 1")) settings.lack("--inplace (the command keeps tensors apart)");
}

template <void (*add)(Settings&, const std::string&)>
void set_entries(Settings& settings, const std::string& value) {
  for (const std::string& entry : split_entries(value)) add(settings, entry);
}

// Reads ARG[:MODE[:SEED]].
void add_rounding(Settings& settings, const std::string& entry) {
  const std::vector<std::string> fields = split(entry, ':');
  if (fields.size() > 1 ? fields[1] != "environment" : entry == "stochastic") {
    settings.lack("a rounding mode");
  }
}

// Reads PROBABILITY[:SEED...].
void set_dropout(Settings& settings, const std::string& value) {
  if (parse_float(split(value, ':')[0]) != 0) settings.lack("dropout");
}

void set_reductions(Settings& settings, const std::string& /*value*/) {
  settings.lack("precomputed reductions");
}

void set_compensation(Settings& settings, const std::string& value) {
  if (value != "none") settings.lack("compensation for oneDNN's int8 kernels");
}

void set_cross_engine(Settings& settings, const std::string& value) {
  if (value != "none") settings.lack("a copy to or from a GPU");
}

// This flag names the axes whose sizes come only with the call. In Tilefold all do, so it is
// ignored.
void set_runtime_axes(Settings& /*settings*/, const std::string& value) {
  for (const std::string& mask : split(value, ':')) {
    if (!mask.empty()) parse_integer(mask);
  }
}

void set_thread_context(Settings& settings, const std::string& value) {
  if (!is_one_of(value, "auto auto:auto auto:auto:auto")) {
    settings.lack("--ctx-exe (the command has --threads)");
  }
}

void set_data_files(Settings& settings, const std::string& /*value*/) {
  settings.lack("data from files");
}

void set_cold_cache(Settings& settings, const std::string& value) {
  if (value != "none") settings.lack("--cold-cache (bench has --in-sequence)");
}

using Reach = ProblemFlag::Reach;
constexpr std::array kFlags = {
    ProblemFlag{"dir", set_direction},
    ProblemFlag{"dt", set_types, Reach::every_driver},
    ProblemFlag{"cfg", set_joined_types},
    ProblemFlag{"sdt", set_input_types},
    ProblemFlag{"ddt", set_output_type},
    ProblemFlag{"bia-dt", set_bias_type},
    ProblemFlag{"alg", set_algorithm},
    ProblemFlag{"stag", set_tags<&Settings::input_tag>},
    ProblemFlag{"wtag", set_weights_tag},
    ProblemFlag{"dtag", set_output_tag},
    ProblemFlag{"tag", set_tags<&Settings::tag>},
    ProblemFlag{"strides", set_strides},
    ProblemFlag{"mb", set_batch},
    ProblemFlag{"axis", set_axis},
    ProblemFlag{"axes", set_axes},
    ProblemFlag{"flags", set_norm_flags},
    ProblemFlag{"ss_dt", set_scale_type},
    ProblemFlag{"eps", set_real<&Settings::epsilon>},
    ProblemFlag{"p", set_power},
    ProblemFlag{"alpha", set_real<&Settings::alpha>},
    ProblemFlag{"beta", set_real<&Settings::beta>},
    ProblemFlag{"bia_mask", set_bias_mask},
    ProblemFlag{"coordinates", set_coordinates},
    ProblemFlag{"range", set_range},
    ProblemFlag{"padding", set_padding},
    ProblemFlag{"factor", set_factor},
    ProblemFlag{"inplace", set_in_place},
    ProblemFlag{"attr-scales", set_entries<add_scale>, Reach::every_driver},
    ProblemFlag{"attr-zero-points", set_entries<add_zero_point>, Reach::every_driver},
    ProblemFlag{"attr-rounding-mode", set_entries<add_rounding>, Reach::every_driver},
    ProblemFlag{"attr-post-ops", set_entries<add_post_op>, Reach::every_driver},
    ProblemFlag{"attr-dropout", set_dropout, Reach::every_driver},
    ProblemFlag{"attr-precomputed-reductions", set_reductions, Reach::every_driver},
    ProblemFlag{"oflag", set_compensation},
    ProblemFlag{"cross-engine", set_cross_engine},
    ProblemFlag{"runtime-dim-mask", set_runtime_axes},
    ProblemFlag{"runtime_dims_masks", set_runtime_axes},
    ProblemFlag{"ctx-exe", set_thread_context, Reach::every_driver},
    ProblemFlag{"cold-cache", set_cold_cache, Reach::global},
    ProblemFlag{"buffer-prefix", set_data_files, Reach::global},
};

}  // namespace

Direction parse_direction(std::string_view text) {
  for (const Direction& direction : kDirections) {
    if (lower_case(direction.name) == lower_case(text)) return direction;
  }
  throw UsageError("the directions are FWD_B, FWD_D, FWD_I, BWD_D, BWD_DW, BWD_W and BWD_WB");
}

int32_t require_type(Settings& settings, const std::string& type) {
  if (!is_one_of(type, kTypeNames)) {
    throw UsageError("'" + type + "' is not a type: f32, bf16, f16, s8, u8 or s32");
  }
  const std::optional<int32_t> known = find_type(type);
  if (!known) settings.lack("the type " + type);
  return known.value_or(TILEFOLD_F32);
}

Tag require_tag(Settings& settings, const std::string& text) {
  if (text == "aby") {
    settings.lack("the layout " + text);
    return Tag{"abx"};
  }
  const std::optional<Tag> tag = parse_tag(text);
  if (!tag) settings.lack("blocks other than of 8 or 16 channels");
  return tag.value_or(Tag{"abx"});
}

Shape parse_strides(const std::string& text) {
  Shape strides;
  if (text.empty()) return strides;
  for (const std::string& stride : split(text, 'x')) strides.push_back(parse_integer(stride));
  return strides;
}

void ProblemFlag::require_taken_by(const Driver& driver) const {
  if (reach != Reach::some_drivers || is_one_of(name, driver.flags)) return;
  throw UsageError(std::string(driver.name) + " does not take --" + std::string(name));
}

const ProblemFlag* find_problem_flag(std::string_view name) {
  for (const ProblemFlag& flag : kFlags) {
    if (flag.name == name) return &flag;
  }
  return nullptr;
}

}  // namespace tilefold::cli
