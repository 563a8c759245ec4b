#include "cli/benchdnn/logged_call.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <span>

#include "cli/benchdnn/attributes.hpp"
#include "cli/benchdnn/layout.hpp"
#include "cli/text.hpp"

namespace tilefold::cli {
namespace {

using Words = std::vector<std::string>;

struct LoggedTensor {
  std::string type;
  std::string tag;
  std::string strides;  // These are given only if it is not dense.
  std::string flags;    // Flags such as f8 mean that it holds more than its elements.

  bool has_blocks_and_strides() const {
    return !strides.empty() && tag.find_first_of("0123456789") != std::string::npos;
  }
};

// Reads a line's tensors, by name. Version 1 of the format has
// name:type:properties:kind:tag:strides:flags. Version 0 has name_type in place of the first two,
// and may lack the strides.
std::map<std::string, LoggedTensor> tensors_in(const std::string& text) {
  std::map<std::string, LoggedTensor> tensors;
  for (const std::string& word : words_in(text)) {
    Words fields = split(word, ':');
    if (fields.size() < 4) continue;
    std::string& name = fields[0];
    if (name.starts_with("diff_") && name.size() > 5 &&
        is_one_of(name.substr(5, 3), "src wei bia dst")) {
      name.erase(0, 5);
    }
    if (fields[1].find_first_not_of("apo0") == std::string::npos) {
      const size_t joint = name.find('_');
      fields.insert(fields.begin() + 1, name.substr(joint + 1));
      fields[0].resize(std::min(joint, fields[0].size()));
    }
    if (fields.size() < 5 || fields[1] == "undef") continue;
    // Where the program left the layout to oneDNN, it would leave it to Tilefold too.
    const bool is_free = fields[2].find('a') != std::string::npos && fields[0] != "wei";
    LoggedTensor tensor{fields[1], is_free && !parse_tag(fields[4]) ? "any" : fields[4], "", ""};
    for (const std::string& field : std::span(fields).subspan(5)) {
      if (leading_digits(field) > 0) tensor.strides = field;
      if (field.starts_with('f') && field != "f0") tensor.flags = field;
    }
    tensors[fields[0]] = tensor;
  }
  return tensors;
}

// Splits the attributes, in the newer spelling. The first releases of oneDNN 2 write
// oscale:2;post_ops:'sum;eltwise_relu;'; where later ones have attr-oscale:2
// attr-post-ops:sum+eltwise_relu.
Words attributes_in(const std::string& text) {
  if (text.find(';') == std::string::npos) return words_in(text);
  Words parts = split(text, '\'');
  for (size_t i = 0; i < parts.size(); ++i) {
    std::string& part = parts[i];
    const bool is_quoted = i % 2 == 1;
    if (is_quoted && part.ends_with(';')) part.pop_back();
    if (is_quoted && !parts[i - 1].ends_with("post-ops:")) std::ranges::replace(part, '_', '+');
    if (!is_quoted) std::ranges::replace(part, '_', '-');
    std::ranges::replace(part, ';', is_quoted ? '+' : ' ');
  }
  Words attributes = words_in(join(parts, ""));
  for (std::string& attribute : attributes) attribute.insert(0, "attr-");
  return attributes;
}

// Spells post-ops as oneDNN 3 does. Version 2 has activations that version 3 states with
// parameters, and gives each a scale as its third parameter.
std::string post_ops_in(const std::string& text) {
  static const std::map<std::string, std::string> spelled_out = {
      {"eltwise_bounded_relu", "eltwise_clip:0"},
      {"eltwise_gelu", "eltwise_gelu_tanh"},
      {"eltwise_soft_relu_v2", "eltwise_soft_relu"}};
  static const std::map<std::string, std::string> fixed = {
      {"eltwise_hardswish", "eltwise_hardswish:0.166666667:0.5"},
      {"eltwise_soft_relu", "eltwise_soft_relu:1"},
      {"eltwise_logsigmoid", "eltwise_soft_relu:-1"}};
  Words entries;
  for (const std::string& entry : split_entries(text)) {
    Words fields = split(entry, ':');
    std::string scale;
    if (entry.starts_with("eltwise_") && fields.size() == 4) {
      scale = "+eltwise_linear:" + fields[3];
      for (fields.pop_back(); fields.back() == "0";) fields.pop_back();
    }
    if (fields.size() == 1 && fixed.contains(fields[0])) {
      fields[0] = fixed.at(fields[0]);
    } else if (spelled_out.contains(fields[0])) {
      fields[0] = spelled_out.at(fields[0]);
    }
    entries.push_back(join(fields, ":") + scale);
  }
  return join(entries, "+");
}

// Turns logged scales or zero points into policies. A log has the masks but not the values, so a
// common one becomes `common`. After a mask may come a type and groups.
std::string policies_in(const std::string& entries, const char* common, const char* usual_type) {
  Words policies;
  for (const std::string& entry : split_entries(entries)) {
    Words fields = split(entry, ':');
    if (fields[0] == "src0") fields[0] = "src";
    if (fields.size() < 2 || fields[1] == "0") {
      fields = {fields[0], common};
    } else if (fields.size() == 3 && (fields[2] == usual_type || fields[2] == "*")) {
      fields.pop_back();
    }
    policies.push_back(join(fields, ":"));
  }
  return join(policies, "+");
}

// The flag for an attribute. It is "" if the attribute changes no result, and absent if it is not
// known.
std::optional<std::string> attribute_flag(const std::string& name, const std::string& value,
                                          bool has_weights) {
  if (name == "attr-post-ops") return "--attr-post-ops=" + post_ops_in(value);
  if (name == "attr-rounding-mode") return "--attr-rounding-mode=" + value;
  if (name == "attr-scales") return "--attr-scales=" + policies_in(value, "common:0.5", "f32");
  if (name == "attr-zero-points") {
    return "--attr-zero-points=" + policies_in(value, "common:1", "s32");
  }
  if (name == "attr-oscale") {  // oneDNN 2 scales the sums.
    const std::string mask = split(value, ':')[0];
    const std::string entry = has_weights ? (mask == "0" ? "wei:0" : "wei:1") : "src:" + mask;
    return "--attr-scales=" + policies_in(entry, "common:0.5", "f32");
  }
  if (is_one_of(
          name,
          "attr-scratchpad attr-scratchpad-mode attr-fpmath attr-acc-mode attr-deterministic")) {
    return "";
  }
  return std::nullopt;
}

std::string direction_flag(const std::string& propagation, bool has_bias) {
  if (propagation == "backward_weights") return has_bias ? "--dir=BWD_WB" : "--dir=BWD_W";
  if (propagation.starts_with("backward")) return "--dir=BWD_D";
  if (!propagation.starts_with("forward")) {
    throw UsageError(fmt::format("'{}' is not a direction", propagation));
  }
  if (has_bias) return "--dir=FWD_B";
  return propagation == "forward_training" ? "--dir=FWD_D" : "--dir=FWD_I";
}

}  // namespace

bool is_replayed(const std::string& primitive) {
  return is_one_of(primitive, "convolution deconvolution pooling pooling_v2 lrn reorder softmax");
}

std::variant<Words, Skip> words_of_call(Columns columns) {
  const std::string& kind = columns["primitive"];
  if (columns["engine"] != "cpu") return Skip{kind + " on " + columns["engine"]};
  if (!is_replayed(kind)) return Skip{kind};
  const auto tensors = tensors_in(columns["memory_descriptors"]);
  const auto tensor = [&](const std::string& name) -> const LoggedTensor& {
    if (!tensors.contains(name)) throw UsageError("the tensor " + name + " is missing");
    return tensors.at(name);
  };
  if (kind == "softmax" && !(tensors.contains("src") && tensors.contains("dst"))) {
    return Skip{"softmax without both src and dst"};
  }
  const LoggedTensor& input = tensor(tensors.contains("data") ? "data" : "src");
  const LoggedTensor& output = kind == "lrn" ? input : tensor("dst");
  const std::string algorithm = split(columns["auxiliary"], ':').back();
  const bool has_bias = tensors.contains("bia");
  const bool has_weights = kind.ends_with("convolution");
  const bool has_two_layouts = has_weights || is_one_of(kind, "reorder softmax");
  Words words;
  if (kind == "reorder") {
    words = {"--reorder", "--sdt=" + input.type, "--ddt=" + output.type};
    if (!output.flags.empty()) words.push_back("--oflag=" + output.flags);
  } else if (kind == "softmax") {
    words = {"--softmax", direction_flag(columns["prop_kind"], false), "--sdt=" + input.type,
             "--ddt=" + output.type};
    for (std::string setting : words_in(columns["auxiliary"])) {  // They are alg:NAME and axis:N.
      std::ranges::replace(setting, ':', '=');
      if (!setting.starts_with("alg=") && !setting.starts_with("axis=")) return Skip{kind};
      words.push_back("--" + setting);
    }
  } else if (has_weights) {
    // The post-op dw states the output's type, and --dt that of its input.
    const LoggedTensor& result = tensors.contains("src_fused") ? tensor("src_fused") : output;
    words = {kind == "convolution" ? "--conv" : "--deconv",
             direction_flag(columns["prop_kind"], has_bias),
             fmt::format("--dt={}:{}:{}", input.type, tensor("wei").type, result.type)};
    if (has_bias && tensor("bia").type != "f32") words.push_back("--bia-dt=" + tensor("bia").type);
  } else if (kind == "lrn") {
    words = {"--lrn", direction_flag(columns["prop_kind"], false), "--dt=" + input.type,
             algorithm == "lrn_within_channel" ? "--alg=within" : "--alg=across",
             "--tag=" + input.tag};
  } else {
    words = {"--pool", direction_flag(columns["prop_kind"], false),
             fmt::format("--dt={}:{}", input.type, output.type), "--alg=" + algorithm,
             "--tag=" + input.tag};
  }
  if (has_two_layouts) words.insert(words.end(), {"--stag=" + input.tag, "--dtag=" + output.tag});

  if (!input.strides.empty() || !output.strides.empty()) {
    if (!has_two_layouts) return Skip{kind + " with strides"};
    if (input.has_blocks_and_strides() || output.has_blocks_and_strides()) {
      return Skip{kind + " with both blocks and strides"};
    }
    words.push_back(fmt::format("--strides={}:{}", input.strides, output.strides));
  }
  for (const std::string& attribute : attributes_in(columns["attributes"])) {
    const size_t colon = attribute.find(':');
    const std::string name = attribute.substr(0, colon);
    const auto flag = attribute_flag(name, attribute.substr(colon + 1), has_weights);
    if (!flag) return Skip{fmt::format("{} with the attribute {:.80}", kind, name)};
    if (!flag->empty()) words.push_back(*flag);
  }
  words.push_back(columns["problem_desc"]);
  return words;
}

}  // namespace tilefold::cli
