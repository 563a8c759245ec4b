// NaN and infinity reach the outputs that read them, and no others.
#include <cmath>

#include "tests/support/backends.hpp"
#include "tests/support/case.hpp"
#include "tests/support/property.hpp"

namespace tilefold::impl {
namespace {

using NonFinite = BackendTest;

conv::Scheme chosen_plan(const conv::Layer& layer, const Case& data) {
  const conv::Problem problem = layer.problem_of(data.call(1));
  return conv::choose_scheme(problem, layer.menu(problem), layer.cpu(), 1);
}

TEST_P(NonFinite, InputsAndWeightsUnderDirect) {
  check_property(is_native() ? 150 : 20, [] {
    CaseSpec spec = draw_case(false);
    spec.post_ops.clear();
    const Case data(spec);
    plant_non_finite(one_in(2) ? data.weights() : data.input());
    const auto layer = data.make_layer({GetParam()});
    const conv::Scheme scheme = chosen_plan(*layer, data);
    return data.fault(data.run(*layer, scheme), scheme.winograd() != nullptr);
  });
}

// The post-ops are hard cases. A clip would hide an infinity from a check of the output, and a sum
// reads the old output, which a first attempt by Winograd must not have overwritten.
TEST_P(NonFinite, InputsUnderWinograd) {
  check_property(is_native() ? 100 : 10, [] {
    CaseSpec spec = draw_case(true);
    spec.post_ops.clear();
    if (one_in(2)) spec.post_ops = {{PostOpKind::clip, -9, 9}, {PostOpKind::sum, 1}};
    const Case data(spec);
    for (int64_t left = draw(1, 3); left > 0; --left) plant_non_finite(data.input());
    return data.fault_of_plans({GetParam()}, true, 1);
  });
}

TEST_P(NonFinite, AValueThatWouldOverflowInTheTransformDoesNot) {
  const Case data(spec_3x3(1, 4, 8, 9));
  data.input()[{0, 1, 4, 4}] = 0x1p125F;
  const auto layer = data.make_layer({GetParam()});
  const std::vector<double> direct = data.run(*layer, {conv::DirectScheme{}});
  for (const conv::Tile& tile : {tile_3x3(2, 2), tile_3x3(4, 4), tile_3x3(6, 6)}) {
    const std::vector<double> winograd = data.run(*layer, {conv::WinogradScheme{tile}});
    for (size_t i = 0; i < direct.size(); ++i) {
      ASSERT_TRUE(std::isfinite(direct[i]));
      ASSERT_NEAR(winograd[i], direct[i], 0.005);
    }
  }
}

ON_ALL_BACKENDS(NonFinite);

}  // namespace
}  // namespace tilefold::impl
