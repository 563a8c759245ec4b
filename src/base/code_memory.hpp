// Owns the executable memory of generated kernels. Kernels with the same bytes share one copy.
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
  // Returns the one copy of this code, and makes it if there is none. `file` and `function` are
  // those of its generator, and give a new copy its name for profilers.
  static std::shared_ptr<const CodeMemory> holding(std::span<const uint8_t> code,
                                                   std::string_view file,
                                                   std::string_view function);

  // Makes a copy that is not shared.
  explicit CodeMemory(std::span<const uint8_t> code);
  ~CodeMemory();
  CodeMemory(const CodeMemory&) = delete;
  CodeMemory& operator=(const CodeMemory&) = delete;

  uint8_t* start() const { return code_.data(); }
  size_t bytes_held() const;

  // How many cached plans use this code. The cache keeps the count, to weigh shared code only once.
  mutable int64_t uses_in_cache = 0;

 private:
  std::span<uint8_t> code_;
  bool named_ = false;
};

using CodeList = std::vector<std::shared_ptr<const CodeMemory>>;

// While it lives, each result of CodeMemory::holding on this thread is also appended to `list`.
// That is how the cache learns which code a plan uses.
class CodeCollector {
 public:
  explicit CodeCollector(CodeList& list);
  ~CodeCollector();
  CodeCollector(const CodeCollector&) = delete;
  CodeCollector& operator=(const CodeCollector&) = delete;
};

}  // namespace tilefold::impl
