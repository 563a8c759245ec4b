#include "cli/benchdnn/descriptor.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <optional>

#include "cli/ops/core/driver.hpp"
#include "cli/text.hpp"

namespace tilefold::cli {
namespace {

constexpr std::string_view kDigits = "0123456789";

// Removes and returns the leading characters that are in the set.
std::string take(std::string_view& text, std::string_view set) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(set));
  text.remove_prefix(taken.size());
  return std::string(taken);
}

Shape take_shape(std::string_view& text) {
  Shape shape;
  for (const std::string& extent : split(take(text, "0123456789x"), 'x')) {
    if (extent.empty()) throw UsageError("expected a shape, such as 2x16x3x3");
    shape.push_back(parse_integer(extent));
  }
  return shape;
}

void read_name(std::string name, Descriptor& descriptor) {
  // Pi and Pf are Unicode's classes of opening and closing quotes.
  static const RE2 quotes(R"(^["'\p{Pi}\p{Pf}\x{201E}]|["'\p{Pi}\p{Pf}]$)");
  RE2::GlobalReplace(&name, quotes, "");
  descriptor.name = name;
  const size_t star = name.find_last_not_of(kDigits);
  if (star != std::string_view::npos && name[star] == '*' && star + 1 < name.size()) {
    descriptor.repeats = parse_integer(name.substr(star + 1));
  }
}

// Reads the axis whose keys end in `letter`: d, h or w. It is absent if none of them is given, or
// only with its default value.
std::optional<ConvAxis> read_axis(const Descriptor& descriptor, const std::string& letter,
                                  bool transposed) {
  const auto given = [&](const char* key, int64_t fallback) {
    return descriptor.integer(key + letter, fallback) != fallback;
  };
  if (!given("i", 0) && !given("o", 0) && !given("k", 0) && !given("s", 1) && !given("p", 0) &&
      !given("d", 0)) {
    return std::nullopt;
  }
  ConvAxis axis{.input = descriptor.positive("i" + letter),
                .output = descriptor.integer("o" + letter, 0),
                .kernel = descriptor.positive("k" + letter),
                .stride = descriptor.positive("s" + letter, 1),
                .dilation = descriptor.integer("d" + letter, 0) + 1,
                .padding = descriptor.integer("p" + letter, 0)};
  if (axis.kernel > kMaxCount / axis.dilation ||
      (transposed ? axis.input : axis.output) > kMaxCount / axis.stride) {
    throw UsageError(fmt::format("the {} axis spans over 2^48 elements", letter));
  }
  if (axis.output == 0 && transposed) {
    const int64_t full = (axis.input - 1) * axis.stride + axis.window();
    axis.output = full - 2 * axis.padding;
    if (axis.output < 1) {
      throw UsageError(fmt::format("the padding crops {} along {}, but the output has only {}",
                                   2 * axis.padding, letter, full));
    }
  } else if (axis.output == 0) {
    axis.output = (axis.input - axis.window() + 2 * axis.padding) / axis.stride + 1;
    if (axis.output < 1) {
      throw UsageError(fmt::format("the kernel spans {} along {}, but the padded input only {}",
                                   axis.window(), letter, axis.input + 2 * axis.padding));
    }
  } else if (!descriptor.integers.contains("p" + letter)) {
    axis.padding = (transposed ? axis.swapped() : axis).padding_after() / 2;
  }
  return axis;
}

template <class Axis>
std::vector<Axis> spatial_axes(std::optional<Axis> d, std::optional<Axis> h,
                               std::optional<Axis> w) {
  if (d && h.has_value() != w.has_value()) {
    throw UsageError("a 3-D problem gives both the h and the w axis, or neither");
  }
  if (d) return {*d, h.value_or(*d), w.value_or(*d)};
  if (h) return {*h, w.value_or(*h)};
  if (w) return {*w};
  return {};
}

}  // namespace

float Descriptor::real(const std::string& key, float fallback) const {
  const auto found = reals.find(key);
  return found == reals.end() ? fallback : found->second;
}

int64_t Descriptor::integer(const std::string& key, int64_t fallback) const {
  const auto found = integers.find(key);
  return found == integers.end() ? fallback : found->second;
}

int64_t Descriptor::positive(const std::string& key, int64_t fallback) const {
  const int64_t value = integer(key, fallback);
  if (value > 0) return value;
  throw UsageError(key + (integers.contains(key) ? " must not be 0" : " is missing"));
}

const Shape& Descriptor::second_shape() const {
  if (more_dims.empty()) throw UsageError("expected two shapes, with a colon between them");
  return more_dims[0];
}

Descriptor parse_descriptor(const Driver& driver, std::string_view written) {
  const std::string lower = lower_case(written);
  std::string_view text = lower;
  Descriptor descriptor;
  if (driver.keys.empty()) {
    descriptor.dims = take_shape(text);
    while (text.starts_with(':') && descriptor.more_dims.size() + 1 < driver.most_shapes) {
      text.remove_prefix(1);
      descriptor.more_dims.push_back(take_shape(text));
    }
    if (text.starts_with('_')) text.remove_prefix(1);
    if (!text.empty() && !text.starts_with('n')) {
      throw UsageError(fmt::format("expected n and a name at '{}'", text));
    }
  }
  while (!text.empty() && !text.starts_with('n')) {
    const std::string_view rest = text;
    if (text.starts_with(',')) {
      throw UsageError("a descriptor has no commas; write decimals with a point, as in beta0.75");
    }
    const std::string key = take(text, "abcdefghijklmnopqrstuvwxyz");
    if (!is_one_of(key, driver.keys)) {
      throw UsageError(fmt::format("expected a key at '{}'; those of {} are {}, and n for the name",
                                   rest, driver.name, driver.keys));
    }
    const bool real = is_one_of(key, driver.real_keys);
    const std::string number = take(text, real ? "0123456789.e+-" : kDigits);
    if (number.empty()) throw UsageError(key + " needs a number that is not negative");
    if (real) {
      descriptor.reals[key] = parse_float(number);
    } else {
      descriptor.integers[key] = parse_integer(number);
    }
    if (text.starts_with('_')) text.remove_prefix(1);
  }
  if (!text.empty())
    read_name(std::string(written.substr(written.size() - text.size() + 1)), descriptor);
  return descriptor;
}

ConvShape conv_shape(const Descriptor& descriptor, bool transposed) {
  const auto axis = [&](const char* letter) { return read_axis(descriptor, letter, transposed); };
  ConvShape shape{.batch = descriptor.integer("mb", 2),
                  .groups = descriptor.positive("g", 1),
                  .input_channels = descriptor.positive("ic"),
                  .output_channels = descriptor.positive("oc"),
                  .axes = spatial_axes(axis("d"), axis("h"), axis("w")),
                  .transposed = transposed};
  if (shape.axes.empty()) throw UsageError("there is no spatial axis: give ih and kh, for example");
  if (shape.input_channels % shape.groups != 0 || shape.output_channels % shape.groups != 0) {
    throw UsageError(fmt::format("g is {}, so ic ({}) and oc ({}) must be multiples of it",
                                 shape.groups, shape.input_channels, shape.output_channels));
  }
  return shape;
}

Shape tensor_shape(const Descriptor& descriptor) {
  const auto extent = [&](const char* key) {
    const int64_t value = descriptor.integer(key, 0);
    return value > 0 ? std::optional(value) : std::nullopt;
  };
  Shape shape = spatial_axes(extent("id"), extent("ih"), extent("iw"));
  shape.insert(shape.begin(), {descriptor.integer("mb", 2), descriptor.positive("ic")});
  return shape;
}

}  // namespace tilefold::cli
