// Options with a value for each spatial axis. Include tilefold/tilefold.hpp, not this file.
#pragma once

#include <concepts>
#include <initializer_list>
#include <string>

#include "tilefold/cpp/tensor.hpp"

namespace tilefold {

namespace detail {
class CConvOptions;
class CPoolOptions;
}  // namespace detail

/// One value for all spatial axes, or one for each, outermost first.
class PerAxis {
 public:
  PerAxis(int64_t value) : values_{value} {}
  PerAxis(std::initializer_list<int64_t> values) : values_(values) {}
  template <std::convertible_to<Dims> Range>
  PerAxis(const Range& values) : values_(values) {}

 private:
  friend class detail::CConvOptions;
  friend class detail::CPoolOptions;
  Dims values_;
};

/// The padding of each spatial axis. A plain value pads both of its sides.
class Padding {
 public:
  Padding(int64_t both_sides) : before_(both_sides), after_(both_sides) {}
  Padding(std::initializer_list<int64_t> both_sides) : before_(both_sides), after_(both_sides) {}

  template <std::convertible_to<Dims> Range>
  Padding(const Range& both_sides) : before_(both_sides), after_(both_sides) {}

  static Padding sides(const PerAxis& before, const PerAxis& after) {
    Padding padding = 0;
    padding.before_ = before;
    padding.after_ = after;
    return padding;
  }

  /// The output is ceil(input / stride) long; an odd total puts the extra padding after.
  static Padding same() {
    Padding padding = 0;
    padding.mode_ = TILEFOLD_PADDING_SAME;
    return padding;
  }

 private:
  friend class detail::CConvOptions;
  friend class detail::CPoolOptions;
  PerAxis before_;
  PerAxis after_;
  int32_t mode_ = TILEFOLD_PADDING_EXPLICIT;
};

}  // namespace tilefold
