#include "ops/pool/source.hpp"

namespace tilefold::impl::pool {

Source::Source(const Strides& caller, const Point& extents, ChannelCut panels, const Target& target,
               ScratchLayout& layout)
    : caller_(caller), strides_(caller) {
  if (!is_planar(caller)) return;
  strides_ = Strides::dense(extents, panels.size, caller.type);
  staged_ =
      layout.add<std::byte>(capped_product(volume(extents), panels.size) * size_of(caller.type));
  staging_ = Staging(caller, strides_, {panels}, capped_product(extents[kHeight], extents[kWidth]),
                     target);
}

Patch Source::open(const void* data, const Box& box, Range channels, std::byte* scratch) const {
  if (!is_planar(caller_)) return {caller_.at(data, {}, channels.begin)};
  const Patch patch{staged_.in(scratch), corner_of(box)};
  staging_.copy(caller_.at(data, patch.corner, channels.begin), staged_.in(scratch),
                extents_of(box), channels);
  return patch;
}

}  // namespace tilefold::impl::pool
