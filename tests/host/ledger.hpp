// Counts what this program takes from the system, and refuses it on request. It replaces operator
// new and pthread_create, and the linker sends the library's other requests through it.
#pragma once

#include <atomic>
#include <cstdint>

namespace tilefold {

// Requests of one kind.
struct Requests {
  std::atomic<int64_t> made = 0;
  std::atomic<int64_t> first_refused = INT64_MAX;
  std::atomic<int64_t> last_refused = INT64_MAX;

  bool grant() {
    const int64_t number = made++;
    return number < first_refused || number > last_refused;
  }
};

struct Ledger {
  Requests objects;                 // From operator new.
  Requests others;                  // Buffers, mappings, executable pages and threads.
  std::atomic<int64_t> blocks = 0;  // These two are held now.
  std::atomic<int64_t> bytes = 0;
};

extern Ledger ledger;

}  // namespace tilefold
