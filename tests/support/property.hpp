// Seeded property tests, by RapidCheck, which also shrinks a failure.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>

namespace tilefold::impl {

// Multiplies every property's number of cases. TILEFOLD_TEST_EFFORT sets it for a long sweep.
double& test_effort();

// Whether properties get all their cases, so that a test may expect them to reach every path.
inline bool has_all_cases() { return test_effort() >= 1; }

// Checks a property on that many cases. It draws its own values, and returns what is wrong, or "".
void check_property(int cases, const std::function<std::string()>& property);

// Draws a whole number from low to high, both included.
int64_t draw(int64_t low, int64_t high);

inline bool one_in(int64_t count) { return draw(1, count) == count; }

template <class T>
T draw_from(std::initializer_list<T> values) {
  return values.begin()[draw(0, std::ssize(values) - 1)];
}

}  // namespace tilefold::impl
