#include "cli/array.hpp"

#include <algorithm>
#include <new>

#include "cli/layout.hpp"

namespace tilefold::cli {

Array::Array(const View& layout, Memory memory)
    : view_(layout), span_(span_of(layout.shape, layout.strides)) {
  const size_t bytes = span_ * sizeof(float);
  if (memory == Memory::guarded) {
    guarded_ = std::make_shared<GuardedBuffer>(bytes);
    view_.data = guarded_->floats();
  } else {
    static constexpr std::align_val_t kCacheLine{64};
    aligned_.reset(operator new(bytes, kCacheLine),
                   [](void* data) { operator delete(data, kCacheLine); });
    view_.data = static_cast<float*>(aligned_.get());
    std::fill_n(view_.data, span_, 0.0F);
  }
}

}  // namespace tilefold::cli
