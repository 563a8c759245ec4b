// Any bytes, as a descriptor of each driver, as a batch file and as a log, give problems or a
// UsageError.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include "cli/arguments.hpp"
#include "cli/benchdnn/batch_file.hpp"
#include "cli/ops/drivers.hpp"
#include "cli/text.hpp"

namespace tilefold::cli {
namespace {

void read_or_refuse(const std::vector<std::string>& arguments) {
  try {
    for (const Problem& problem : read_arguments(arguments).problems) {
      problem.input.bytes();
      problem.output.bytes();
    }
  } catch (const UsageError&) {
  }
}

// It must not read any file but its own.
bool names_a_file(const std::string& text) {
  try {
    return std::ranges::any_of(tokenize(text), [](const Token& token) {
      const std::string word = lower_case(token.text);
      return word.starts_with("--batch") || word.starts_with("--from-log");
    });
  } catch (const UsageError&) {
    return false;
  }
}

}  // namespace
}  // namespace tilefold::cli

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tilefold::cli;
  static const int file = memfd_create("input", 0);
  static const std::string path = "/proc/self/fd/" + std::to_string(file);
  if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) < 0) abort();

  const std::string text(data, data + size);
  read_or_refuse({"--from-log=" + path});
  if (!names_a_file(text)) read_or_refuse({"--batch=" + path});
  if (text.starts_with('-') || size > 200) return 0;
  for (const Driver* driver : kDrivers) {
    read_or_refuse({"--" + std::string(driver->name), text});
  }
  return 0;
}
