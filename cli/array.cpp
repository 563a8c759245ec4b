#include "cli/array.hpp"

#include <algorithm>
#include <new>

#include "cli/number_type.hpp"

namespace tilefold::cli {

Array::Array(const Format& format, Memory memory) : format_(format) {
  const size_t bytes = format.bytes();
  if (memory == Memory::guarded) {
    guarded_ = std::make_shared<GuardedBuffer>(bytes);
    bytes_ = guarded_->bytes();
  } else {
    static constexpr std::align_val_t kCacheLine{64};
    aligned_.reset(operator new(bytes, kCacheLine),
                   [](void* data) { operator delete(data, kCacheLine); });
    bytes_ = {static_cast<std::byte*>(aligned_.get()), bytes};
    std::ranges::fill(bytes_, std::byte{0});
  }
  if (format.type == TILEFOLD_F32 && format.block == 1) {
    view_ = {reinterpret_cast<float*>(data()), format.shape, format.strides};
  }
}

Array::Array(const Format& format, Memory memory, const Draw& draw) : Array(format, memory) {
  if (view_.shape.empty()) {
    draws_ =
        std::make_shared<Array>(format.block == 1 ? Format{format.shape, format.strides}
                                                  : plain_format(format.shape, TILEFOLD_F32, "axb"),
                                Memory::aligned);
    view_ = draws_->view();
  }
  const size_t last = format.shape.size() - 1;
  for_each_row(format.shape, [&](Index index) {
    float* const row = &view_[index];
    for (; index[last] < format.shape[last]; ++index[last]) {
      double value = draw(index);
      if (draws_) {
        value = round_to(format.type, value);
        store_number(format.type, element(index).data(), value);
      }
      row[index[last] * view_.strides[last]] = static_cast<float>(value);
    }
  });
}

std::span<std::byte> Array::element(const Index& index) const {
  const size_t size = number_type(format_.type).bytes;
  return bytes_.subspan(static_cast<size_t>(format_.offset(index)) * size, size);
}

double Array::at(const Index& index) const {
  return load_number(format_.type, element(index).data());
}

}  // namespace tilefold::cli
