#include "cli/arguments.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <regex>
#include <utility>

#include "cli/batch_file.hpp"
#include "cli/log_file.hpp"
#include "cli/number_type.hpp"
#include "cli/text.hpp"
#include "cli/text_file.hpp"

namespace tilefold::cli {
namespace {

namespace fs = std::filesystem;

// These steer oneDNN or benchdnn's own output, or only permit what Tilefold need not do.
constexpr std::string_view kIgnoredFlags =
    "impl skip-impl global-impl global-skip-impl check-ref-impl cpu-isa-hints engine fast-ref "
    "mode mode-modifier canonical perf-template verbose attr-scratchpad attr-fpmath attr-acc-mode "
    "attr-deterministic";

// An error that already says where it is.
class LocatedError : public UsageError {
 public:
  using UsageError::UsageError;
};

struct Flag {
  std::string name;
  std::optional<std::string> given;

  const std::string& value() const {
    if (!given) throw UsageError(fmt::format("this flag takes a value: --{}=VALUE", name));
    return *given;
  }
  bool is_switch(std::string_view expected) const {
    if (name == expected && given) throw UsageError("this flag takes no value");
    return name == expected;
  }
};

bool read_option(const Flag& flag, Options& options) {
  if (flag.is_switch("json")) {
    options.json = true;
  } else if (flag.is_switch("training")) {
    options.training = true;
  } else if (flag.is_switch("in-sequence")) {
    options.in_sequence = true;
  } else if (flag.name == "vs") {
    const std::string peer = lower_case(flag.value());
    if (!is_one_of(peer, "onednn f32")) throw UsageError("the peers are onednn and f32");
    options.peer = peer == "f32" ? Peer::f32 : Peer::onednn;
  } else if (flag.name == "threads") {
    options.threads = static_cast<int>(parse_integer(flag.value(), 1, 1024));
  } else if (flag.name == "max-ms-per-prb") {
    options.ms_per_problem = std::clamp(parse_float(flag.value()), 10.0F, 60000.0F);
  } else if (flag.name == "fix-times-per-prb") {
    options.fixed_runs = parse_integer(flag.value());
  } else {
    return false;
  }
  return true;
}

void use_training_conv(Problem& problem) {
  if (problem.operation != Operation::conv || problem.training || !problem.post_ops.empty() ||
      problem.is_int8() || number_type(problem.bias.type).is_integer()) {
    return;
  }
  problem.training = true;
  problem.words.insert(problem.words.begin(), "--training");
}

// A log comes from another program, so its lines may state problems, but not steer the command.
std::variant<Problem, Skip> logged_problem(const LoggedCalls& calls) {
  std::vector<std::string> words = calls.words;
  const bool training = std::erase(words, "--training") > 0;
  const Driver* const driver =
      words.size() > 1 && words[0].starts_with("--") ? find_driver(words[0].substr(2)) : nullptr;
  if (driver == nullptr) throw UsageError("the driver or the problem is missing");
  Settings settings;
  for (const std::string& word : std::span(words).subspan(1, words.size() - 2)) {
    const std::vector<std::string> parts = split(word, '=');
    const bool has_value = word.starts_with("--") && parts.size() == 2 && !parts[1].empty();
    const ProblemFlag* const flag = has_value ? find_problem_flag(parts[0].substr(2)) : nullptr;
    if (flag == nullptr) throw UsageError("'" + word + "' is not a flag of a problem");
    flag->apply(settings, lower_case(parts[1]));
  }
  auto made = make_problem(*driver, parse_descriptor(*driver, words.back()), settings);
  if (Problem* problem = std::get_if<Problem>(&made)) {
    problem->words = std::move(words);
    problem->repeats = calls.count;
    problem->logged_ms = calls.ms;
    if (training) use_training_conv(*problem);
  }
  return made;
}

// One choice among the alternatives of each flag.
struct Variant {
  std::vector<std::string> words;
  Settings settings;
};

class Reader {
 public:
  Request read_all(std::span<const std::string> arguments) {
    for (const std::string& word : arguments) read(word, "");
    if (!unused_flag_.empty()) {
      throw UsageError(unused_flag_ + ": no problem follows; a flag holds for those after it");
    }
    if (request_.options.training) std::ranges::for_each(request_.problems, use_training_conv);
    return std::move(request_);
  }

 private:
  void read(const std::string& word, const std::string& place) {
    try {
      if (word.size() > kMaxWordBytes) {
        throw UsageError("a word is at most " + format_bytes(kMaxWordBytes) + " long");
      }
      if (word.starts_with("--")) {
        read_flag(word);
      } else if (!word.starts_with('-')) {
        read_descriptor(straightened(word));
      } else if (!word.starts_with("-v")) {
        throw UsageError("unknown flag; see tilefold --help");
      }
    } catch (const LocatedError&) {
      throw;
    } catch (const UsageError& error) {
      throw LocatedError(fmt::format("{}{}: {}", place, word.substr(0, 200), error.what()));
    }
  }

  void read_flag(const std::string& word) {
    const size_t equals = word.find('=');
    Flag flag{lower_case(word.substr(2, equals - 2)), std::nullopt};
    if (equals != std::string::npos) flag.given = word.substr(equals + 1);

    if (read_option(flag, request_.options) || is_one_of(flag.name, kIgnoredFlags)) return;
    if (flag.name == "batch") {
      unused_flag_.clear();
      read_file(flag.value());
      return;
    }
    if (flag.name == "from-log") {
      if (!unused_flag_.empty()) {
        throw UsageError(unused_flag_ +
                         " comes before it, but a log's lines state all their flags");
      }
      return read_calls(flag.value());
    }
    if (const ProblemFlag* known = find_problem_flag(flag.name)) {
      set_alternatives(*known, flag.value());
    } else if (flag.name == "match") {
      set_pattern(flag.value());
    } else if (flag.is_switch("reset")) {
      alternatives_.clear();
      pattern_.reset();
    } else if (const Driver* driver = find_driver(flag.name);
               driver != nullptr && flag.is_switch(driver->name)) {
      driver_ = driver;
      driver_is_given_ = true;
    } else {
      throw UsageError("unknown flag; see tilefold --help");
    }
    if (open_files_.empty()) unused_flag_ = word;
  }

  void set_alternatives(const ProblemFlag& flag, const std::string& values) {
    alternatives_[&flag] = split(values, ',');
    // Applied once here, so that a bad value is reported on its own line.
    for (const std::string& value : alternatives_[&flag]) choose(flag, value, {});
  }

  void set_pattern(const std::string& pattern) {
    if (pattern.size() > kMaxPatternBytes) {
      throw UsageError("a pattern is at most " + format_bytes(kMaxPatternBytes) + " long");
    }
    try {
      pattern_.emplace(pattern);
    } catch (const std::regex_error& error) {
      throw UsageError(fmt::format("not a regular expression: {}", error.what()));
    }
  }

  bool matches(const std::vector<std::string>& words) const {
    if (!pattern_) return true;
    const std::string text = join(words);
    if (text.size() > kMaxPatternBytes) {  // The matcher recurses for each character.
      throw UsageError("--match takes problems of at most " + format_bytes(kMaxPatternBytes));
    }
    return std::regex_search(text, *pattern_);
  }

  Variant choose(const ProblemFlag& flag, const std::string& value, Variant variant) const {
    if (value.empty()) return variant;
    variant.words.push_back(fmt::format("--{}={}", flag.name, value));
    if (can_run(*driver_)) flag.apply(variant.settings, lower_case(value));
    return variant;
  }

  std::vector<Variant> variants() {
    size_t count = 1;
    for (const auto& [flag, values] : alternatives_) {
      count *= values.size();
      if (count > kMaxVariants) {
        throw UsageError(fmt::format("the flags have over {} combinations", kMaxVariants));
      }
    }
    problems_made_ += count;
    if (problems_made_ > kMaxProblems) {
      throw UsageError(fmt::format("there are over {} problems", kMaxProblems));
    }
    std::vector<Variant> all(1);
    if (driver_->name != "conv") all[0].words.push_back(fmt::format("--{}", driver_->name));
    for (const auto& [flag, values] : alternatives_) {
      if (can_run(*driver_) && !flag->drivers.empty() && !is_one_of(driver_->name, flag->drivers) &&
          !join(values, "").empty()) {
        throw UsageError(fmt::format("{} does not take --{}", driver_->name, flag->name));
      }
      for (const Variant& variant : std::exchange(all, {})) {
        for (const std::string& value : values) all.push_back(choose(*flag, value, variant));
      }
    }
    return all;
  }

  void read_descriptor(const std::string& text) {
    unused_flag_.clear();
    if (std::error_code ignored; fs::is_regular_file(text, ignored)) {
      throw UsageError("this is a file: give it as --batch=" + text);
    }
    const Descriptor descriptor = parse_descriptor(*driver_, text);
    for (auto& [words, settings] : variants()) {
      words.push_back(text);
      if (!matches(words)) continue;
      auto made = make_problem(*driver_, descriptor, settings);
      if (const Skip* skip = std::get_if<Skip>(&made)) {
        ++request_.skipped[skip->reason];
      } else {
        request_.problems.push_back(std::get<Problem>(std::move(made)));
        request_.problems.back().words = std::move(words);
      }
    }
  }

  void read_calls(const std::string& name) {
    const fs::path path = find_file(name);
    const Log log = read_log(path);
    request_.logged_threads = std::max(request_.logged_threads, log.threads);
    std::string first_fault;
    for (const LoggedCalls& calls : log.calls) {
      std::string reason = calls.obstacle;
      const auto note_fault = [&](const std::string& cause) {
        if (first_fault.empty()) {
          first_fault = fmt::format("{}:{}: {}", path.string(), calls.line, cause);
        }
        reason = "not understood, first at " + first_fault;
      };
      try {
        if (calls.is_damaged) {
          note_fault(calls.obstacle);
        } else if (reason.empty()) {
          auto made = logged_problem(calls);
          if (Problem* problem = std::get_if<Problem>(&made)) {
            request_.problems.push_back(std::move(*problem));
            continue;
          }
          reason = calls.words[0].substr(2) + " with " + std::get<Skip>(made).reason;
        }
      } catch (const UsageError& error) {
        note_fault(error.what());
      }
      request_.skipped[reason] += calls.count;
      request_.skipped_ms[reason] += static_cast<double>(calls.count) * calls.ms;
    }
  }

  // As given, else beside a batch file that was read before, the latest first.
  fs::path find_file(const fs::path& name) const {
    std::error_code ignored;
    if (fs::exists(name, ignored)) return name;
    for (const fs::path& folder : folders_) {
      if (fs::exists(folder / name, ignored)) return folder / name;
    }
    throw UsageError("no such file");
  }

  // benchdnn's suites name their driver only in their own names: test_pool_ci.
  void take_driver_from(const fs::path& path) {
    const std::vector<std::string> words = split(path.filename().string(), '_');
    if (driver_is_given_ || words.size() < 2 || !is_one_of(words[0], "test harness")) return;
    if (const Driver* driver = find_driver(words[1])) driver_ = driver;
  }

  void read_file(const std::string& name) {
    const fs::path path = find_file(name);
    for (const fs::path& open : open_files_) {
      if (std::error_code ignored; fs::equivalent(open, path, ignored)) {
        throw UsageError("the file includes itself");
      }
    }
    if (open_files_.size() == kMaxBatchDepth) {
      throw UsageError(fmt::format("batch files nest more than {} deep", kMaxBatchDepth));
    }
    if (++files_read_ > kMaxBatchFiles) {
      throw UsageError(fmt::format("batch files are read over {} times", kMaxBatchFiles));
    }
    std::erase(folders_, path.parent_path());
    folders_.insert(folders_.begin(), path.parent_path());
    if (open_files_.empty()) take_driver_from(path);
    open_files_.push_back(path);
    for (const Token& token : read_batch_file(path)) {
      read(token.text, fmt::format("{}:{}: ", path.string(), token.line));
    }
    open_files_.pop_back();
  }

  Request request_;
  const Driver* driver_ = find_driver("conv");
  bool driver_is_given_ = false;
  std::map<const ProblemFlag*, std::vector<std::string>> alternatives_;
  std::optional<std::regex> pattern_;
  std::vector<fs::path> folders_;
  std::vector<fs::path> open_files_;
  size_t files_read_ = 0;
  size_t problems_made_ = 0;
  std::string unused_flag_;  // On the command line, with no descriptor or file after it so far.
};

}  // namespace

int64_t Request::skipped_count() const {
  int64_t total = 0;
  for (const auto& [reason, count] : skipped) total += count;
  return total;
}

std::string Request::skipped_lines() const {
  std::string lines;
  for (const auto& [reason, count] : skipped) {
    const auto ms = skipped_ms.find(reason);
    lines += fmt::format(
        "  {} skipped{}: {}\n", count,
        ms != skipped_ms.end() ? fmt::format(", {:.2f} ms in the log", ms->second) : "", reason);
  }
  return lines;
}

Request read_arguments(std::span<const std::string> arguments) {
  return Reader().read_all(arguments);
}

}  // namespace tilefold::cli
