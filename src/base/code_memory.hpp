// Machine code, on pages that are never writable and executable at once. Equal code is there once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace tilefold::impl {

class CodeMemory {
 public:
  // If the code is new, `file` and `function`, which made it, name it for perf.
  static std::shared_ptr<const CodeMemory> holding(std::span<const uint8_t> code,
                                                   std::string_view file,
                                                   std::string_view function);

  explicit CodeMemory(std::span<const uint8_t> code);  // Shared with none.
  ~CodeMemory();
  CodeMemory(const CodeMemory&) = delete;
  CodeMemory& operator=(const CodeMemory&) = delete;

  uint8_t* start() const { return start_; }
  size_t bytes_held() const;

  // The plan cache's own count, by which it weighs shared code once.
  mutable int64_t uses_in_cache = 0;

 private:
  uint8_t* start_;
  size_t size_;
  bool named_ = false;
};

using CodeList = std::vector<std::shared_ptr<const CodeMemory>>;

// While it lives, `list` gets all that this thread has from CodeMemory::holding.
class CodeCollector {
 public:
  explicit CodeCollector(CodeList& list);
  ~CodeCollector();
  CodeCollector(const CodeCollector&) = delete;
  CodeCollector& operator=(const CodeCollector&) = delete;
};

}  // namespace tilefold::impl
