#include "base/code_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <map>
#include <new>
#include <system_error>

#include "base/arithmetic.hpp"
#include "base/environment.hpp"
#include "base/fork_safe_locks.hpp"

namespace tilefold::impl {
namespace {

thread_local CodeList* collected_code = nullptr;

uint8_t* map_writable(size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  return static_cast<uint8_t*>(pages);
}

// perf looks for the names of generated code in this file.
void tell_perf(const uint8_t* start, size_t bytes, std::string_view file,
               std::string_view function) {
  std::array<char, 256> text{};
  std::snprintf(text.data(), text.size(), "/tmp/perf-%d.map", getpid());
  const int map = open(text.data(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
  if (map < 0) return;
  file = file.substr(file.rfind('/') + 1);
  file = file.substr(0, file.find('.'));
  std::snprintf(text.data(), text.size(), "%zx %zx tilefold::%.*s::%.*s\n",
                reinterpret_cast<size_t>(start), bytes, static_cast<int>(file.size()), file.data(),
                static_cast<int>(function.size()), function.data());
  std::ignore = write(map, text.data(), std::strlen(text.data()));
  close(map);
}

std::string_view as_text(std::span<const uint8_t> code) {
  return {reinterpret_cast<const char*>(code.data()), code.size()};
}

// All the code that may be shared, by its bytes. It holds the lock.
class CodeIndex {
 public:
  std::shared_ptr<const CodeMemory> find(std::span<const uint8_t> code) const {
    const auto place = index_.find(as_text(code));
    return place != index_.end() ? place->second.lock() : nullptr;
  }

  // It takes the place of equal code, which is on its way out or was made at the same time.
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
    if (made->named_) tell_perf(made->start_, code.size(), file, function);
    memory = made;
    CodeIndex().add({made->start_, code.size()}, memory);
  }
  if (collected_code != nullptr) collected_code->push_back(memory);
  return memory;
}

CodeMemory::CodeMemory(std::span<const uint8_t> code)
    : start_(map_writable(code.size())), size_(code.size()) {
  std::memcpy(start_, code.data(), size_);
  if (mprotect(start_, size_, PROT_READ | PROT_EXEC) != 0) {
    const int cause = errno;
    munmap(start_, size_);
    if (cause == ENOMEM) throw std::bad_alloc();
    throw std::system_error(
        cause, std::generic_category(),
        "cannot make generated code executable (TILEFOLD_ISA=interpreter needs none, but is slow)");
  }
}

CodeMemory::~CodeMemory() {
  CodeIndex().remove({start_, size_});
  // perf cannot forget a name, so such an address must not be used again.
  if (named_) {
    madvise(start_, size_, MADV_DONTNEED);
  } else {
    munmap(start_, size_);
  }
}

size_t CodeMemory::bytes_held() const {
  constexpr int64_t kBookkeepingBytes = 160;  // This object, and its place in the index.
  return round_up(static_cast<int64_t>(size_), getpagesize()) + kBookkeepingBytes;
}

CodeCollector::CodeCollector(CodeList& list) { collected_code = &list; }
CodeCollector::~CodeCollector() { collected_code = nullptr; }

}  // namespace tilefold::impl
