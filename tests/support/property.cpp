#include "tests/support/property.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <cmath>
#include <cstdlib>
#include <sstream>

namespace tilefold::impl {

double& test_effort() {
  static const char* const setting = std::getenv("TILEFOLD_TEST_EFFORT");
  static double effort = setting != nullptr ? std::stod(setting) : 1;
  return effort;
}

void check_property(int cases, const std::function<std::string()>& property) {
  static std::string seeded = "RC_PARAMS=seed=1";
  if (std::getenv("RC_PARAMS") == nullptr) putenv(seeded.data());
  rc::detail::TestParams parameters = rc::detail::configuration().testParams;
  parameters.maxSuccess = static_cast<int>(std::ceil(cases * test_effort()));
  rc::detail::TestListenerAdapter silent;
  const auto result = rc::detail::checkTestable(
      [&] {
        const std::string fault = property();
        if (!fault.empty()) RC_FAIL(fault);
      },
      rc::detail::TestMetadata{}, parameters, silent);
  if (result.is<rc::detail::SuccessResult>()) return;
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  ADD_FAILURE() << message.str();
}

int64_t draw(int64_t low, int64_t high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

}  // namespace tilefold::impl
