#include "base/code_memory.hpp"

#include <map>
#include <mutex>

#include "base/arithmetic.hpp"
#include "base/environment.hpp"
#include "base/fork_safe_locks.hpp"
#include "base/os.hpp"

namespace tilefold::impl {
namespace {

thread_local CodeList* collected_code = nullptr;

// Gives "gemm" for "src/kernels/gemm.cpp".
std::string_view stem_of(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name.substr(0, name.find('.'));
}

std::string_view as_text(std::span<const uint8_t> code) {
  return {reinterpret_cast<const char*>(code.data()), code.size()};
}

// Finds the process's code by its bytes. An object of this class holds the index's lock.
class CodeIndex {
 public:
  std::shared_ptr<const CodeMemory> find(std::span<const uint8_t> code) const {
    const auto place = index_.find(as_text(code));
    return place != index_.end() ? place->second.lock() : nullptr;
  }

  // The new entry replaces one for equal code, which is being freed or was made at the same time.
  void add(std::span<const uint8_t> code, const std::shared_ptr<const CodeMemory>& holder) {
    index_.erase(as_text(code));
    index_.emplace(as_text(code), holder);
  }

  void remove(std::span<const uint8_t> code) {
    const auto place = index_.find(as_text(code));
    if (place != index_.end() && place->first.data() == as_text(code).data()) index_.erase(place);
  }

 private:
  using Index = std::map<std::string_view, std::weak_ptr<const CodeMemory>>;

  static Index& index() {
    return made_once([] { return Index(); });
  }

  Index& index_ = index();
  std::lock_guard<std::mutex> lock_{ForkSafeLocks::global().quick};
};

}  // namespace

std::shared_ptr<const CodeMemory> CodeMemory::holding(std::span<const uint8_t> code,
                                                      std::string_view file,
                                                      std::string_view function) {
  std::shared_ptr<const CodeMemory> memory = CodeIndex().find(code);
  if (!memory) {
    const auto made = std::make_shared<CodeMemory>(code);
    made->named_ = environment().perf_map;
    if (made->named_) os::name_code(made->code_, stem_of(file), function);
    memory = made;
    CodeIndex().add(made->code_, memory);
  }
  if (collected_code != nullptr) collected_code->push_back(memory);
  return memory;
}

CodeMemory::CodeMemory(std::span<const uint8_t> code) : code_(os::map_code(code)) {}

CodeMemory::~CodeMemory() {
  CodeIndex().remove(code_);
  // A profiler cannot forget a name, so an address that has one must not be used again.
  if (named_) {
    os::retire_code(code_);
  } else {
    os::unmap_code(code_);
  }
}

size_t CodeMemory::bytes_held() const {
  constexpr int64_t kBookkeepingBytes = 160;  // This object, and its place in the index.
  return round_up(std::ssize(code_), os::page_bytes()) + kBookkeepingBytes;
}

CodeCollector::CodeCollector(CodeList& list) { collected_code = &list; }
CodeCollector::~CodeCollector() { collected_code = nullptr; }

}  // namespace tilefold::impl
