#include "cli/benchdnn/attributes.hpp"

#include <cmath>
#include <map>

#include "cli/text.hpp"
#include "tilefold/cpp/post_op_table.hpp"

namespace tilefold::cli {
namespace {

constexpr std::string_view kOfDepthwise = "attr_post_op_dw_";

int32_t find_kind(const std::string& name) {
  if (name == "clip_v2") return TILEFOLD_POST_CLIP;  // In oneDNN, only its gradient differs.
  for (const detail::PostOpRow& row : detail::kPostOpTable) {
    if (row.name == name) return static_cast<int32_t>(row.kind);
  }
  throw UsageError("'" + name + "' is not a post-op");
}

int64_t parse_mask(const std::string& policy) {
  constexpr int64_t kAllAxes = (1 << 12) - 1;
  static const std::map<std::string_view, int64_t> masks = {
      {"common", 0},    {"host_scalar", 0},       {"per_oc", 2},    {"per_dim_0", 1},
      {"per_dim_1", 2}, {"per_dim_2", 4},         {"per_dim_3", 8}, {"per_dim_01", 3},
      {"per_ocic", 3},  {"per_tensor", kAllAxes},
  };
  if (const auto found = masks.find(policy); found != masks.end()) return found->second;
  if (policy.find_first_not_of("0123456789") != std::string::npos) {
    throw UsageError("'" + policy + "' is not a mask or a policy: common, per_oc, per_tensor...");
  }
  return parse_integer(policy, 0, kAllAxes);
}

// The fields after the name, with those that were left out taken from `defaults`.
std::vector<std::string> parameters(const std::vector<std::string>& fields,
                                    std::vector<std::string> defaults) {
  if (fields.size() - 1 > defaults.size()) {
    throw UsageError("too many parameters for " + fields[0] + ": it takes " +
                     std::to_string(defaults.size()));
  }
  std::copy(fields.begin() + 1, fields.end(), defaults.begin());
  return defaults;
}

int32_t parse_zero_point(const std::string& text) {
  return static_cast<int32_t>(parse_integer(text, INT32_MIN, INT32_MAX));
}

float parse_scale(const std::string& text) {
  const float scale = parse_float(text);
  if (scale <= 0 || std::isinf(scale)) {
    throw UsageError("the scale is " + text + ", but it must be positive and finite");
  }
  return scale;
}

// Reads ARG:POLICY[:VALUE][:TYPE], in which only a common policy has a value.
template <class Parse>
void add_policy(Settings& settings, Policies& policies, const std::string& entry, Parse parse,
                const std::string& type) {
  const std::vector<std::string> fields = split(entry, ':');
  if (fields[0] == "src1" || fields[0].starts_with("msrc")) {
    return settings.lack("scales or zero points on one of several inputs");
  }
  if (fields.size() < 2 || !is_one_of(fields[0], "src src0 wei dst")) {
    throw UsageError("'" + entry + "' is not like src:common:2, wei:per_oc or dst:per_oc");
  }
  const bool weights = fields[0] == "wei";
  if (is_one_of(fields[1], "mx dynamic_fp")) return settings.lack("scales that the call computes");
  if (weights && fields[1] == "per_ocic") return settings.lack(kOffTheChannels);
  Policy policy{weights && fields[1] == "per_oc" ? 1 : parse_mask(fields[1])};
  size_t next = 2;
  if (policy.mask == 0) {
    if (fields.size() == next) {
      throw UsageError("'" + entry + "' needs its value, as in " + entry + ":2");
    }
    policy.value = parse(fields[next++]);
  }
  if (next < fields.size()) require_type(settings, fields[next]);
  // One value is the same in any type that holds it.
  if (next + 1 < fields.size() ||
      (next < fields.size() && policy.mask != 0 && fields[next] != type)) {
    settings.lack(
        "scales or zero points in groups, or by channel in another type than f32 and s32");
  }
  (weights ? policies.weights : fields[0] == "dst" ? policies.output : policies.input) = policy;
}

// Reads dw:kKsSpP[:TYPE].
void set_depthwise(Settings& settings, const std::vector<std::string>& fields) {
  const auto given = parameters(fields, {"", "f32"});
  const std::string& window = given[0];
  const size_t stride = window.find('s');
  const size_t padding = window.find('p', stride);
  if (!window.starts_with('k') || padding == std::string::npos) {
    throw UsageError("the post-op dw needs a kernel, a stride and a padding, as in dw:k3s2p1");
  }
  if (settings.depthwise) settings.lack("the post-op dw twice");
  settings.depthwise = {
      parse_integer(window.substr(1, stride - 1), 1, INT32_MAX),
      parse_integer(window.substr(stride + 1, padding - stride - 1), 1, INT32_MAX),
      parse_integer(window.substr(padding + 1), 0, INT32_MAX), require_type(settings, given[1]),
      std::ssize(settings.post_ops)};
}

}  // namespace

std::vector<std::string> split_entries(const std::string& text) {
  std::vector<std::string> entries;
  for (const std::string& part : split(text, '+')) {
    if (!entries.empty() && entries.back().ends_with('e') && leading_digits(part) > 0) {
      entries.back() += part;
    } else {
      entries.push_back(part);
    }
  }
  return entries;
}

void add_post_op(Settings& settings, const std::string& entry) {
  const std::vector<std::string> fields = split(entry, ':');
  std::string name = fields[0];
  for (const std::string_view prefix : {"eltwise_", "binary_"}) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  if (name == "dw") return set_depthwise(settings, fields);
  if (is_one_of(name, "eq ne lt le gt ge select") || name.ends_with("_dst")) {
    settings.lack("the post-op " + name);
    return;
  }

  PostOpSpec op{.kind = find_kind(name)};
  if (op.kind == TILEFOLD_POST_SUM) {
    const auto given = parameters(fields, {"1", "0", "undef"});
    op.alpha = parse_float(given[0]);
    op.zero_point = parse_zero_point(given[1]);
    if (given[2] != "undef") op.type = require_type(settings, given[2]);
  } else if (op.kind == TILEFOLD_POST_PRELU) {
    op.type = TILEFOLD_F32;
    op.mask = parse_mask(parameters(fields, {"common"})[0]);
  } else if (op.has_operand()) {
    const auto given = parameters(fields, {"f32", "common", "any", ""});
    op.type = require_type(settings, given[0]);
    op.mask = parse_mask(given[1]);
    if (given[2] != "any") op.tag = require_tag(settings, given[2]);
    op.strides = parse_strides(given[3]);
    if (op.tag && op.tag->block > 1 && !op.strides.empty()) settings.lack("blocks with strides");
  } else {
    // Older files have a scale in third place, which benchdnn no longer reads.
    const auto given = parameters(fields, {"0", "0", "1"});
    op.alpha = parse_float(given[0]);
    op.beta = parse_float(given[1]);
  }
  settings.post_ops.push_back(op);
}

void add_scale(Settings& settings, const std::string& entry) {
  const bool is_depthwise = entry.starts_with(kOfDepthwise);
  add_policy(settings, is_depthwise ? settings.depthwise_scales : settings.scales,
             entry.substr(is_depthwise ? kOfDepthwise.size() : 0), parse_scale, "f32");
}

void add_zero_point(Settings& settings, const std::string& entry) {
  if (entry.starts_with(kOfDepthwise)) return settings.lack("zero points with the post-op dw");
  add_policy(settings, settings.zero_points, entry, parse_zero_point, "s32");
}

}  // namespace tilefold::cli
