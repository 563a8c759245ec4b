// A layer with a prologue gives the bits of a map followed by the layer without it.
#include <cmath>

#include "base/error.hpp"
#include "ops/map/map.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/case.hpp"
#include "tests/support/internal.hpp"
#include "tests/support/property.hpp"
#include "tests/support/random_post_op.hpp"

namespace tilefold::impl {
namespace {

using Prologues = BackendTest;
using PrologueChain = std::vector<PostOpSetting>;

PrologueChain norm_then(const PostOpSetting& activation) {
  return {{PostOpKind::sub}, {PostOpKind::mul}, {PostOpKind::add}, activation};
}

PrologueChain draw_prologue() {
  if (one_in(3)) return norm_then({draw_from({PostOpKind::relu, PostOpKind::swish}), 0.25F});
  PrologueChain chain;
  for (const int64_t length = one_in(12) ? 10 : draw(1, 3); std::ssize(chain) < length;) {
    const PostOpKind kind = draw_post_op_kind(/*with_operand=*/one_in(2));
    if (kind != PostOpKind::sum) chain.push_back({kind, draw_from({0.F, 1.F, -0.3F}), 2});
  }
  return chain;
}

CaseSpec with_f32_input(CaseSpec spec) {
  spec.types.input = Type::f32;
  spec.input = Order::channels_last;
  return spec;
}

// A case, with the input before its prologue. The case's own input is what a map makes of that.
class PrologueCase {
 public:
  PrologueCase(const CaseSpec& spec, PrologueChain chain, bool varies_fully = true)
      : spec_(spec),
        chain_(std::move(chain)),
        data_(with_f32_input(spec)),
        arena_(spec.guard_start),
        raw_(arena_.make_tensor(spec.shape.input(), spec.input, spec.types.input)) {
    for (const PostOpSetting& op : chain_) {
      if (!takes_operand(op.kind)) continue;
      reference::Shape shape(raw_.shape.size(), 1);
      for (const int axis : {0, 1}) shape[axis] = varies_fully || one_in(2) ? raw_.shape[axis] : 1;
      const reference::View values = arena_.make_tensor(shape, Order::channels_first);
      // With thirds, every step rounds.
      reference::for_each_index(shape, [&](const reference::Index& i) { values[i] /= 3; });
      values_.push_back(values);
      operands_.push_back(to_tensor(values));
    }
  }

  const reference::View& raw() const { return raw_; }
  const reference::View& weights() const { return data_.weights(); }

  void fill_operand(size_t index, float value) const {
    const reference::View& values = values_[index];
    reference::for_each_index(values.shape, [&](const reference::Index& i) { values[i] = value; });
  }

  Call call(int workers) const {
    Call call = data_.call(workers);
    call.input = arena_.store(raw_);
    call.prologue_operands = operands_;
    return call;
  }

  std::unique_ptr<conv::Layer> make_layer(const Cpu& cpu, bool winograd = false) const {
    return data_.make_layer(cpu, winograd, chain_);
  }

  // Runs the plan that the layer chooses, in the scratch that it asks for.
  std::vector<double> run(const conv::Layer& layer, int workers) const {
    return data_.run(call(workers), layer.scratch_bytes(call(workers)),
                     [&](const Call& ready) { layer.run(ready); });
  }

  // Compares the chosen plan, and a few others, with the two separate passes.
  std::string fault(const Cpu& cpu, bool winograd) const {
    map_input(cpu);
    const auto fused = make_layer(cpu, winograd);
    const auto plain = data_.make_layer(cpu, winograd);
    const int workers = static_cast<int>(draw(1, 3));
    if (!fused->explain(call(workers)).plan.details.ends_with("with a prologue")) return "unfused";
    if (!same_values(run(*fused, workers), data_.run(*plain, 1))) return text("the chosen plan");

    const conv::Problem problem = fused->problem_of(call(workers));
    conv::Menu menu;
    if (winograd) {
      const std::vector<conv::Tile> tiles = conv::legal_tiles(problem);
      menu = {false, {tiles[draw(0, std::ssize(tiles) - 1)]}};
    }
    const std::vector<double> expected = data_.run(
        *plain, conv::candidate_schemes(plain->problem_of(data_.call(1)), menu, cpu, 1).front());
    const std::vector<conv::Scheme> schemes = conv::candidate_schemes(problem, menu, cpu, workers);
    for (int turn = 0; turn < 2; ++turn) {
      conv::Scheme scheme = schemes[draw(0, std::ssize(schemes) - 1)];
      scheme.workers = workers;
      const auto plan = conv::make_plan(problem, scheme, cpu);
      const auto compute = [&](const Call& ready) { fused->run_with(*plan, ready); };
      if (!same_values(data_.run(call(workers), plan->scratch().bytes(), compute), expected)) {
        return text(plan->explain().plan.name + ", " + plan->explain().plan.details);
      }
    }
    return "";
  }

 private:
  void map_input(const Cpu& cpu) const {
    const Tensor input = to_tensor(raw_);
    std::vector<Tensor> operands = operands_;
    for (Tensor& operand : operands) {
      for (int axis = 0; axis < input.shape.rank; ++axis) {
        if (operand.shape[axis] == 1) operand.strides[axis] = 0;
      }
      operand.shape = input.shape;
    }
    map::Map(chain_, cpu)
        .run({.input = input, .output = to_tensor(data_.input()), .operands = operands});
  }

  std::string text(const std::string& plan) const {
    std::string kinds;
    for (const PostOpSetting& op : chain_) kinds += concat(" ", int(op.kind));
    return concat(plan, " gives other bits: ", spec_.text(), ", prologue", kinds);
  }

  CaseSpec spec_;
  PrologueChain chain_;
  Case data_;
  Arena arena_;
  reference::View raw_;
  std::vector<reference::View> values_;
  std::vector<Tensor> operands_;
};

void set_each(const reference::View& tensor,
              const std::function<float(const reference::Index&, float)>& value) {
  reference::for_each_index(tensor.shape,
                            [&](const reference::Index& i) { tensor[i] = value(i, tensor[i]); });
}

TEST_P(Prologues, GiveTheBitsOfASeparatePass) {
  check_property(is_native() ? 100 : 4, [] {
    const bool winograd = one_in(2);
    const PrologueCase data(one_in(3) ? draw_real_case(winograd) : draw_case(winograd),
                            draw_prologue(), one_in(2));
    if (one_in(6)) plant_non_finite(data.raw());
    return data.fault(draw_small_cpu(GetParam()), winograd);
  });
}

// Long runs of tiles are staged in pieces, and very many channels in chunks.
TEST_P(Prologues, ServeLongRowsAndManyChannels) {
  check_property(is_native() ? 12 : 1, [] {
    const int64_t rank = draw(1, 3);
    CaseSpec spec{{2, 1, rank == 3 ? draw(150, 170) : draw(100, 600), 8, {}}};
    for (int64_t axis = 1; axis <= rank; ++axis) {
      const int64_t taps = rank == 1 ? draw(3, 7) : 3;
      const int64_t size = axis == rank ? draw(15, 60) / rank : 3;
      spec.shape.axes.push_back(
          {.input = size, .output = size, .kernel = taps, .padding = taps / 2});
    }
    return PrologueCase(spec, norm_then({PostOpKind::relu, 0.01F})).fault({GetParam()}, true);
  });
}

// Winograd must find blank windows by the prologue's results. With a ReLU they are where the input
// is negative, and with a tiny shift the input's zeros are no longer blank.
TEST_P(Prologues, DecideWhichWindowsAreBlank) {
  check_property(is_native() ? 16 : 1, [] {
    CaseSpec spec = spec_3x3(1, draw(8, 80), 16, 12);
    spec.bias = false;
    spec.input = draw_from({Order::channels_last, Order::channels_first, Order::blocked8});
    const PrologueCase data(spec, {{PostOpKind::add}, {PostOpKind::relu}});
    const bool is_blank = one_in(2);
    data.fill_operand(0, is_blank ? 0 : 1e-9F);
    const int64_t edge = draw(3, 9);
    set_each(data.raw(), [&](const reference::Index& i, float x) {
      return i[3] >= edge ? x / 3 : is_blank ? -1.F : 0.F;
    });
    if (std::string fault = data.fault({GetParam()}, true); !fault.empty()) return fault;
    const std::vector<double> outputs = data.run(*data.make_layer({GetParam()}, true), 1);
    bool are_zero = true;
    for (size_t row = 0; row < outputs.size(); row += 12) are_zero &= outputs[row] == 0;
    return std::string(are_zero == is_blank ? "" : "the first column is wrong");
  });
}

TEST_P(Prologues, KeepTheDigitsOfDataWithALargeMean) {
  check_property(is_native() ? 6 : 1, [] {
    const PrologueCase data(spec_3x3(2, 20, 16, 9), norm_then({PostOpKind::relu, 0.01F}));
    data.fill_operand(0, 1e6F);
    const bool winograd = one_in(2);
    set_each(data.raw(), [](const reference::Index&, float x) { return x + 1e6F; });
    const std::vector<double> moved = data.run(*data.make_layer({GetParam()}, winograd), 1);
    data.fill_operand(0, 0);
    set_each(data.raw(), [](const reference::Index&, float x) { return x - 1e6F; });
    return same_values(moved, data.run(*data.make_layer({GetParam()}, winograd), 1))
               ? ""
               : "the mean changed the result";
  });
}

// The products are denormal, though the input is of ordinary size.
TEST_P(Prologues, ShowTheirResultsToTheSampleForTinyData) {
  check_property(2, [] {
    CaseSpec spec = spec_3x3(1, 70, 8, 5);
    spec.bias = false;
    const PrologueCase data(spec, {{PostOpKind::mul}});
    data.fill_operand(0, 1e-37F);
    set_each(data.weights(), [](const reference::Index&, float x) { return x / 300; });
    set_each(data.raw(), [](const reference::Index&, float x) { return x == 3 ? 0.01F : x; });
    const std::vector<double> outputs = data.run(*data.make_layer({GetParam()}), 1);
    if (std::ranges::count(outputs, 0) > 10) return std::string("the products were flushed");
    return data.fault({GetParam()}, one_in(2));
  });
}

TEST_P(Prologues, DecideWhichInputsASinglePixelSkips) {
  check_property(is_native() ? 6 : 1, [] {
    const CaseSpec spec{{1, 1, draw(90, 300), draw(100, 200), std::vector<reference::ConvAxis>(2)}};
    const PrologueCase data(spec, norm_then({PostOpKind::relu}));
    const Cpu cpu{.target = GetParam(), .tuning = {.l2_bytes = 32 << 10}};
    if (!skips_zeros(*data.make_layer(cpu), data.call(1))) {
      return std::string("the wrong plan");
    }
    return data.fault(cpu, false);
  });
}

ON_ALL_REAL_BACKENDS(Prologues);

// Generating code needs no such CPU, and throws if registers run out.
TEST(PrologueKernels, HaveRegistersOnEveryTarget) {
  check_property(30, [] {
    const bool winograd = one_in(2);
    CaseSpec spec = draw_real_case(winograd);
    spec.post_ops = {{draw_from({PostOpKind::swish, PostOpKind::gelu_tanh}), 2}};
    const PrologueCase data(spec, draw_prologue());
    const conv::Problem problem = data.make_layer(host_cpu(), winograd)->problem_of(data.call(1));
    const conv::Menu menu = winograd ? conv::Menu{false, conv::legal_tiles(problem)} : conv::Menu{};
    const Cpu cpu{draw_generable({kAvx2, kAvx512, kNeon})};
    conv::make_plan(problem, conv::candidate_schemes(problem, menu, cpu, 1).front(), cpu);
    return "";
  });
}

TEST(PrologueOperands, SwayThePlanAndAreChecked) {
  const PrologueCase data(spec_3x3(2, 5, 7, 4), {{PostOpKind::mul}});
  const auto layer = data.make_layer(host_cpu());
  Call call = data.call(1);
  Tensor operand = call.prologue_operands[0];
  const Tensor usual = operand;
  call.prologue_operands = {&operand, 1};
  const auto refusal = [&] {
    std::string message;
    try {
      layer->run(call);
    } catch (const std::exception& error) {
      message = error.what();
    }
    operand = usual;
    return message;
  };
  EXPECT_EQ(refusal(), "");
  const std::string key = layer->plan_key(call);
  operand.strides[1] = 2;
  EXPECT_NE(layer->plan_key(call), key);
  EXPECT_TRUE(refusal().ends_with("they must be contiguous"));
  operand.type = Type::f16;
  EXPECT_TRUE(refusal().ends_with("it must be f32"));
  operand.shape.extents[3] = 4;
  EXPECT_TRUE(refusal().ends_with("only by sample and channel"));
  operand.data = call.output.data;
  EXPECT_EQ(refusal(), "the output overlaps an operand of the prologue");
  call.prologue_operands = {};
  EXPECT_EQ(refusal(), "the prologue takes 1 operands, but this call has 0");
}

}  // namespace
}  // namespace tilefold::impl
