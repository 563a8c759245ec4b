// The table of the operations that the command knows.
#pragma once

#include <array>
#include <string_view>

#include "cli/ops/core/driver.hpp"

namespace tilefold::cli {

extern const Driver kConv;
extern const Driver kDeconv;
extern const Driver kLrn;
extern const Driver kPool;
extern const Driver kReorder;
extern const Driver kSoftmax;

// These run as nodes of a network.
extern const Driver kBatchNorm;
extern const Driver kBinary;
extern const Driver kConcat;
extern const Driver kEltwise;
extern const Driver kGroupNorm;
extern const Driver kLayerNorm;
extern const Driver kMatmul;
extern const Driver kPad;
extern const Driver kPixelShuffle;
extern const Driver kReduction;
extern const Driver kResampling;
extern const Driver kReshape;
extern const Driver kSlice;
extern const Driver kTranspose;

/// It is not listed, since only kGroupNorm leads to it.
extern const Driver kGroupNormGradient;

/// Reads the problem of kGroupNorm, which its gradient shares.
void read_gnorm(ProblemReader& reader);

/// Likewise, kConv leads to it if a problem has the post-op dw.
extern const Driver kFusedConv;
void read_fused_conv(ProblemReader& reader, const DepthwiseSpec& spec);

/// The library has no inner product, but some of benchdnn's suites for convolution include them.
inline constexpr Driver kInnerProduct{.name = "ip", .keys = "mb ic id ih iw oc"};

inline constexpr std::array kDrivers = {
    &kConv,      &kDeconv,    &kLrn,          &kPool,      &kReorder,    &kSoftmax,
    &kBatchNorm, &kBinary,    &kConcat,       &kEltwise,   &kGroupNorm,  &kLayerNorm,
    &kMatmul,    &kPad,       &kPixelShuffle, &kReduction, &kResampling, &kReshape,
    &kSlice,     &kTranspose, &kInnerProduct};

/// The driver of that name, or null.
inline const Driver* find_driver(std::string_view name) {
  for (const Driver* driver : kDrivers) {
    if (driver->name == name) return driver;
  }
  return nullptr;
}

}  // namespace tilefold::cli
