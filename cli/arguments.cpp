#include "cli/arguments.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <memory>
#include <optional>
#include <utility>

#include "base/executor.hpp"
#include "cli/benchdnn/batch_file.hpp"
#include "cli/benchdnn/logged_problems.hpp"
#include "cli/ops/drivers.hpp"
#include "cli/text.hpp"
#include "cli/text_file.hpp"

namespace tilefold::cli {
namespace {

namespace fs = std::filesystem;

// Flags that are read and ignored. They steer oneDNN or benchdnn's own output, or only permit what
// Tilefold need not do.
constexpr std::string_view kIgnoredFlags =
    "impl skip-impl global-impl global-skip-impl check-ref-impl cpu-isa-hints engine fast-ref "
    "mode mode-modifier canonical perf-template verbose attr-scratchpad attr-fpmath attr-acc-mode "
    "attr-deterministic allow-enum-tags-only attr-same-pd-check fast-ref-gpu mem-check "
    "memory-kind stream-kind num-streams execution-mode summary start repeats-per-prb ctx-init "
    "stat_tag debug-check-ws";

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
    options.threads = static_cast<int>(parse_integer(flag.value(), 1, impl::kMaxWorkers));
  } else if (flag.name == "zeros") {
    options.zeros = parse_float(flag.value());
    if (!(options.zeros >= 0 && options.zeros <= 1)) {
      throw UsageError("it is a share, from 0 to 1");
    }
  } else if (flag.name == "max-ms-per-prb") {
    options.ms_per_problem = std::clamp(parse_float(flag.value()), 10.0F, 60000.0F);
  } else if (flag.name == "fix-times-per-prb") {
    options.fixed_runs = parse_integer(flag.value());
  } else {
    return false;
  }
  return true;
}

// Refuses a value such as relu:0,5. No entry of an attribute starts with a digit, so one that seems
// to is the fraction of a number with a decimal comma.
void refuse_decimal_commas(const std::string& alternatives) {
  const std::vector<std::string> values = split(alternatives, ',');
  for (size_t i = 1; i < values.size(); ++i) {
    if (values[i - 1].find(':') != std::string::npos && leading_digits(values[i]) > 0) {
      throw UsageError("a comma separates alternatives, so write decimals with a point, as in 0.5");
    }
  }
}

std::unique_ptr<RE2> compile_pattern(const std::string& text) {
  auto pattern = std::make_unique<RE2>(text, RE2::Quiet);
  if (!pattern->ok()) throw UsageError(pattern->error());
  return pattern;
}

// Where a word stands. The file is null on the command line.
struct Place {
  const fs::path* file = nullptr;
  size_t line = 0;
};

// Runs the action, and puts the word and its place before the message of any UsageError.
template <class Action>
void blaming(const std::string& word, Place place, const Action& action) {
  try {
    action();
  } catch (const LocatedError&) {
    throw;
  } catch (const UsageError& error) {
    const std::string where =
        place.file != nullptr ? fmt::format("{}:{}: ", text_of(*place.file), place.line) : "";
    throw LocatedError(fmt::format("{}{}: {}", where, word.substr(0, 200), error.what()));
  }
}

// One choice among the alternatives of each flag.
struct Variant {
  std::vector<std::string> words;
  Settings settings;
};

// The driver and the flags that hold for the descriptors that follow. Each of millions of
// descriptors may have a scope of its own, so scopes share their texts.
struct Scope {
  using Text = std::shared_ptr<const std::string>;

  const Driver* driver = &kConv;
  std::map<const ProblemFlag*, Text> alternatives{};  // Each flag's values, separated by commas.
  Text pattern{};  // That of --match. A compiled one is too large to keep for each scope.

  void reset() {
    std::erase_if(alternatives, [](const auto& entry) {
      return entry.first->reach != ProblemFlag::Reach::global;
    });
    pattern.reset();
  }

  size_t variant_count() const {
    size_t count = 1;
    for (const auto& [flag, values] : alternatives) {
      count *= 1 + static_cast<size_t>(std::ranges::count(*values, ','));
      if (count > kMaxVariants) {
        throw UsageError(fmt::format("the flags have over {} combinations", kMaxVariants));
      }
    }
    return count;
  }

  Variant choose(const ProblemFlag& flag, const std::string& value, Variant variant) const {
    if (value.empty()) return variant;
    variant.words.push_back(fmt::format("--{}={}", flag.name, value));
    if (driver->read != nullptr) flag.apply(variant.settings, lower_case(value));
    return variant;
  }

  std::vector<Variant> variants() const {
    std::vector<Variant> all(1);
    if (driver != &kConv) all[0].words.push_back(fmt::format("--{}", driver->name));
    for (const auto& [flag, text] : alternatives) {
      const std::vector<std::string> values = split(*text, ',');
      if (driver->read != nullptr && !join(values, "").empty()) flag->require_taken_by(*driver);
      for (const Variant& variant : std::exchange(all, {})) {
        for (const std::string& value : values) all.push_back(choose(*flag, value, variant));
      }
    }
    return all;
  }
};

// A descriptor, which stands for a problem in each variant of its scope.
struct Statement {
  std::string text;
  Place place;
  std::shared_ptr<const Scope> scope;
};

void add_stated_problems(const Statement& statement, const std::vector<Variant>& variants,
                         const RE2* pattern, Request& request) {
  const std::string& text = statement.text;
  if (std::error_code ignored; fs::is_regular_file(path_of(text), ignored)) {
    throw UsageError("this is a file: give it as --batch=" + text);
  }
  const Scope& scope = *statement.scope;
  const Descriptor descriptor = parse_descriptor(*scope.driver, text);
  for (const Variant& variant : variants) {
    std::vector<std::string> words = variant.words;
    words.push_back(text);
    if (pattern != nullptr && !RE2::PartialMatch(join(words), *pattern)) continue;
    auto made = make_problem(*scope.driver, descriptor, variant.settings);
    if (const Skip* skip = std::get_if<Skip>(&made)) {
      ++request.skipped[skip->reason];
    } else {
      request.problems.push_back(std::get<Problem>(std::move(made)));
      request.problems.back().words = std::move(words);
    }
  }
}

// Reads the words in two passes. The first only counts the problems, so that too many are refused
// before any is made.
class Reader {
 public:
  Request read_all(std::span<const std::string> arguments) {
    for (const std::string& word : arguments) read(word, {});
    const Scope* scope = nullptr;
    std::vector<Variant> variants;
    std::unique_ptr<RE2> pattern;
    for (const Statement& statement : statements_) {
      blaming(statement.text, statement.place, [&] {
        const Scope* const last = std::exchange(scope, statement.scope.get());
        if (scope != last) variants = scope->variants();
        if (last == nullptr || scope->pattern != last->pattern) {
          pattern = scope->pattern ? compile_pattern(*scope->pattern) : nullptr;
        }
        add_stated_problems(statement, variants, pattern.get(), request_);
      });
    }
    if (!unused_flag_.empty()) {
      throw UsageError(unused_flag_ + ": no problem follows; a flag holds for those after it");
    }
    for (Problem& problem : request_.problems) {
      if (request_.options.training) problem.use_training_conv();
      if (problem.has_weights()) problem.zeros = request_.options.zeros;
    }
    return std::move(request_);
  }

 private:
  void read(const std::string& word, Place place) {
    blaming(word, place, [&] {
      if (word.size() > kMaxWordBytes) {
        throw UsageError("a word is at most " + format_bytes(kMaxWordBytes) + " long");
      }
      if (word.starts_with("--")) {
        read_flag(word);
      } else if (!word.starts_with('-')) {
        read_descriptor(word, place);
      } else if (!word.starts_with("-v")) {
        throw UsageError("unknown flag; see tilefold --help");
      }
    });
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
      return add_logged_problems(find_file(flag.value()), request_);
    }
    if (const ProblemFlag* known = find_problem_flag(flag.name)) {
      if (is_one_of(flag.name, "attr-post-ops attr-scales")) refuse_decimal_commas(flag.value());
      // Each value is applied once here, so that a bad one is reported on its own line.
      for (const std::string& value : split(flag.value(), ',')) scope_->choose(*known, value, {});
      own_scope().alternatives[known] = std::make_shared<std::string>(flag.value());
    } else if (flag.name == "match") {
      compile_pattern(flag.value());  // This too reports a bad value early.
      own_scope().pattern = std::make_shared<std::string>(flag.value());
    } else if (flag.is_switch("reset")) {
      own_scope().reset();
    } else if (const Driver* driver = find_driver(flag.name);
               driver != nullptr && flag.is_switch(driver->name)) {
      own_scope().driver = driver;
      driver_is_given_ = true;
    } else {
      throw UsageError("unknown flag; see tilefold --help");
    }
    if (open_files_.empty()) unused_flag_ = word;
  }

  // The scope, ready to be changed. It is copied first if earlier statements share it.
  Scope& own_scope() {
    if (scope_.use_count() > 1) scope_ = std::make_shared<Scope>(*scope_);
    return *scope_;
  }

  void read_descriptor(const std::string& text, Place place) {
    unused_flag_.clear();
    problems_stated_ += scope_->variant_count();
    if (problems_stated_ > kMaxProblems) {
      throw UsageError(fmt::format("there are over {} problems", kMaxProblems));
    }
    statements_.push_back({text, place, scope_});
  }

  // Finds a file as it is named, or else beside a batch file that was read before, the latest
  // first.
  fs::path find_file(const std::string& text) const {
    fs::path name = path_of(text);
    std::error_code ignored;
    if (fs::exists(name, ignored)) return name;
    for (const fs::path& folder : folders_) {
      if (fs::exists(folder / name, ignored)) return folder / name;
    }
    throw UsageError("no such file");
  }

  // Selects the driver in a name such as test_pool_ci, since benchdnn's suites state it nowhere
  // else.
  void take_driver_from(const fs::path& path) {
    const std::vector<std::string> words = split(text_of(path.filename()), '_');
    if (driver_is_given_ || words.size() < 2 || !is_one_of(words[0], "test harness")) return;
    if (const Driver* driver = find_driver(words[1])) own_scope().driver = driver;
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
    if (files_read_.size() == kMaxBatchFiles) {
      throw UsageError(fmt::format("batch files are read over {} times", kMaxBatchFiles));
    }
    std::erase(folders_, path.parent_path());
    folders_.insert(folders_.begin(), path.parent_path());
    if (open_files_.empty()) take_driver_from(path);
    open_files_.push_back(path);
    const fs::path* const file = &files_read_.emplace_back(path);
    read_batch_file(path, [&](const Token& token) { read(token.text, {file, token.line}); });
    open_files_.pop_back();
  }

  Request request_;
  std::shared_ptr<Scope> scope_ = std::make_shared<Scope>();
  std::deque<Statement> statements_;
  bool driver_is_given_ = false;
  std::vector<fs::path> folders_;
  std::vector<fs::path> open_files_;
  std::deque<fs::path> files_read_;
  size_t problems_stated_ = 0;
  // The last flag on the command line, if no descriptor or file has followed it yet.
  std::string unused_flag_;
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
    lines +=
        fmt::format("  {} skipped{}: {}\n", count,
                    ms != skipped_ms.end() ? fmt::format(", {:.2f} ms in the log", ms->second) : "",
                    printable(reason));
  }
  return lines;
}

Request read_arguments(std::span<const std::string> arguments) {
  return Reader().read_all(arguments);
}

}  // namespace tilefold::cli
