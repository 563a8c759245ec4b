#include "ops/pool/source.hpp"

namespace tilefold::impl::pool {

Source::Source(const Strides& caller, const Point& extents, PanelCut panels, const Target& target,
               ScratchLayout& layout)
    : caller_(caller), strides_(caller) {
  if (!is_planar(caller)) return;
  strides_ = Strides::dense(extents, panels.size, caller.type);
  staged_ = layout.add<std::byte>(capped_product(conv::volume(extents), panels.size) *
                                  size_of(caller.type));
  copy_ = conv::BySize<Copier>(panels.total, panels.size, [&](int64_t channels) {
    return Copier(target, channels, caller.runs(), strides_.runs(),
                  capped_product(extents[kHeight], extents[kWidth]));
  });
}

Patch Source::open(const void* data, const Box& box, Range channels, std::byte* scratch) const {
  if (!is_planar(caller_)) return {caller_.at(data, {}, channels.begin)};
  const Patch patch{staged_.in(scratch), conv::corner_of(box)};
  int64_t pixels = box[kWidth].size();
  int64_t rows = box[kHeight].size();
  const auto continues = [&](const Strides& tensor) {
    return tensor.pixel[kHeight] == pixels * tensor.pixel[kWidth];
  };
  if (continues(caller_) && continues(strides_)) pixels *= std::exchange(rows, 1);
  conv::for_each_row(box, conv::kEveryPlane, [&](const Point& row) {
    const int64_t plane = row[kDepth] - patch.corner[kDepth];
    copy_[channels.size()](caller_.at(data, row, channels.begin),
                           strides_.at(staged_.in(scratch), {0, plane, 0, 0}), pixels, rows);
  });
  return patch;
}

}  // namespace tilefold::impl::pool
