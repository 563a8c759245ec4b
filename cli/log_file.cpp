#include "cli/log_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <sstream>
#include <utility>

#include "cli/layout.hpp"
#include "cli/text.hpp"
#include "cli/text_file.hpp"
#include "cli/timing.hpp"

namespace tilefold::cli {
namespace {

using Words = std::vector<std::string>;

Words words_in(const std::string& text) {
  Words words;
  std::istringstream stream(text);
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

double parse_time(const std::string& text) {
  const Words words = words_in(text);
  const float ms = parse_float(words.empty() ? "" : words[0]);
  if (ms < 0 || std::isinf(ms)) throw UsageError(fmt::format("'{}' is not a time", words[0]));
  return ms;
}

struct LoggedTensor {
  std::string type;
  std::string tag;
};

// Version 1 has name:type:properties:kind:tag, and version 0 has name_type in place of two.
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
    tensors[fields[0]] = {fields[1], is_free && !parse_tag(fields[4]) ? "any" : fields[4]};
  }
  return tensors;
}

// A log has the masks, but not the values.
std::string policies_in(const std::string& entries, const char* common) {
  Words policies;
  for (const std::string& entry : split(entries, '+')) {
    const Words fields = split(entry, ':');
    const std::string mask = fields.size() > 1 ? fields[1] : "0";
    policies.push_back(
        fmt::format("{}:{}", fields[0] == "src0" ? "src" : fields[0], mask == "0" ? common : mask));
  }
  return join(policies, "+");
}

void add_attributes(Words& words, const std::string& attributes, bool has_weights) {
  for (const std::string& attribute : words_in(attributes)) {
    const size_t colon = attribute.find(':');
    const std::string name = attribute.substr(0, colon);
    const std::string value = attribute.substr(colon + 1);
    if (name == "attr-post-ops") words.push_back("--attr-post-ops=" + value);
    if (name == "attr-scales") words.push_back("--attr-scales=" + policies_in(value, "common:0.5"));
    if (name == "attr-zero-points") {
      words.push_back("--attr-zero-points=" + policies_in(value, "common:1"));
    }
    if (name == "attr-oscale") {  // oneDNN 2 scales the sums.
      const std::string mask = split(value, ':')[0];
      const std::string entry = has_weights ? (mask == "0" ? "wei:0" : "wei:1") : "src:" + mask;
      words.push_back("--attr-scales=" + policies_in(entry, "common:0.5"));
    }
  }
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

// `columns` are those of a line of oneDNN's, by name. Weights get Tilefold's layout, and the
// algorithm is Tilefold's choice.
Words onednn_words(std::map<std::string, std::string>& columns) {
  const auto tensors = tensors_in(columns["memory_descriptors"]);
  const auto tensor = [&](const std::string& name) -> const LoggedTensor& {
    if (!tensors.contains(name)) throw UsageError("the tensor " + name + " is missing");
    return tensors.at(name);
  };
  const std::string& kind = columns["primitive"];
  const std::string algorithm = split(columns["auxiliary"], ':').back();
  const bool has_bias = tensors.contains("bia");
  const bool has_weights = kind.ends_with("convolution");
  Words words;
  if (kind == "reorder") {
    words = {"--reorder", "--sdt=" + tensor("src").type, "--ddt=" + tensor("dst").type};
  } else if (has_weights) {
    words = {
        kind == "convolution" ? "--conv" : "--deconv",
        direction_flag(columns["prop_kind"], has_bias),
        fmt::format("--dt={}:{}:{}", tensor("src").type, tensor("wei").type, tensor("dst").type)};
    if (has_bias && tensor("bia").type != "f32") words.push_back("--bia-dt=" + tensor("bia").type);
  } else if (kind == "lrn") {
    const LoggedTensor& data = tensor(tensors.contains("data") ? "data" : "src");
    words = {"--lrn", direction_flag(columns["prop_kind"], false), "--dt=" + data.type,
             algorithm == "lrn_within_channel" ? "--alg=within" : "--alg=across",
             "--tag=" + data.tag};
  } else {
    words = {"--pool", direction_flag(columns["prop_kind"], false),
             fmt::format("--dt={}:{}", tensor("src").type, tensor("dst").type),
             "--alg=" + algorithm, "--tag=" + tensor("src").tag};
  }
  if (has_weights || kind == "reorder") {
    words.insert(words.end(), {"--stag=" + tensor("src").tag, "--dtag=" + tensor("dst").tag});
  }
  add_attributes(words, columns["attributes"], has_weights);
  words.push_back(columns["problem_desc"]);
  return words;
}

class LogReader {
 public:
  void read(const std::string& raw, size_t number) {
    line_ = number;
    std::string line = lower_case(straightened(raw));
    std::erase(line, '\0');  // PowerShell may append UTF-16 to any file.
    try {
      // The program may have left a line of its own unfinished.
      if (const size_t start = line.rfind(kOwnMark); start != std::string::npos) {
        read_own(line.substr(start + kOwnMark.size()));
      } else if (const size_t mark = line.rfind("_verbose,"); mark != std::string::npos) {
        read_onednn(line.substr(mark));
      }
    } catch (const UsageError& error) {
      note({}, error.what(), 0).is_damaged = true;
    }
  }

  Log finish() {
    if (log_.calls.empty()) {
      throw UsageError("it has no calls; make it with ONEDNN_VERBOSE=1 or TILEFOLD_VERBOSE=1");
    }
    for (size_t i = 0; i < times_.size(); ++i) {
      log_.calls[i].count = std::ssize(times_[i]);
      log_.calls[i].ms = median(times_[i]);
    }
    return std::move(log_);
  }

 private:
  static constexpr std::string_view kOwnMark = "tilefold_verbose:";

  // `identity` tells apart calls that have one obstacle.
  LoggedCalls& note(const Words& words, const std::string& obstacle, double ms,
                    const std::string& identity = "") {
    const auto [place, is_new] =
        places_.try_emplace(join(words) + obstacle + identity, log_.calls.size());
    if (is_new) {
      log_.calls.push_back({words, obstacle, false, line_});
      times_.emplace_back();
    }
    times_[place->second].push_back(ms);
    return log_.calls[place->second];
  }

  void note_threads(const std::string& count) {
    log_.threads = std::max(log_.threads, static_cast<int>(parse_integer(count, 1, 1 << 20)));
  }

  void read_own(const std::string& text) {
    Words words = words_in(text);
    const auto end = std::ranges::find(words, "#");
    if (words.end() - end < 3 || end[2] != "ms" || !words[0].starts_with("--threads=")) {
      throw UsageError("it is cut short");
    }
    note_threads(split(words[0], '=')[1]);
    note({words.begin() + 1, end}, "", parse_time(end[1]));
  }

  // What comes before the operation differs between versions: v1, a timestamp, "primitive".
  void read_onednn(const std::string& text) {
    Words fields = split(text, ',');
    if (const size_t at = text.find(",nthr:"); at != std::string::npos) {
      const Words rest = words_in(text.substr(at + 6));
      if (!rest.empty()) note_threads(rest[0]);
    }
    const bool is_graph = std::ranges::find(fields, "graph") != fields.end();
    if (const size_t at = text.find("operation,");
        at != std::string::npos && !is_graph && text.find("template:") < at) {
      columns_ = split(words_in(text.substr(at))[0], ',');
    }
    fields.erase(fields.begin(), std::ranges::find(fields, "exec"));
    if (fields.empty()) return;
    if (is_graph) {
      const double ms = parse_time(fields.back());
      fields.pop_back();
      note({}, "a partition of the graph API", ms, join(fields));
      return;
    }
    if (fields.size() < columns_.size()) throw UsageError("it is cut short");
    std::map<std::string, std::string> columns;
    for (size_t i = 0; i < columns_.size(); ++i) columns[columns_[i]] = fields[i];
    const double ms = parse_time(columns["exec_time"]);
    const std::string& kind = columns["primitive"];
    if (columns["engine"] != "cpu" ||
        !is_one_of(kind, "convolution deconvolution pooling pooling_v2 lrn reorder")) {
      note({}, columns["engine"] == "cpu" ? kind : kind + " on " + columns["engine"], ms,
           columns["memory_descriptors"] + columns["problem_desc"]);
    } else {
      note(onednn_words(columns), "", ms);
    }
  }

  Log log_;
  std::vector<Samples> times_;  // Of each of the log's calls.
  std::map<std::string, size_t> places_;
  size_t line_ = 0;
  Words columns_ = split(
      "operation,engine,primitive,implementation,prop_kind,memory_descriptors,attributes,auxiliary,"
      "problem_desc,exec_time",
      ',');
};

}  // namespace

Log read_log(const std::filesystem::path& path) {
  LogReader reader;
  read_lines(path, [&](const std::string& line, size_t number) { reader.read(line, number); });
  return reader.finish();
}

}  // namespace tilefold::cli
