#include "cli/ops/core/array.hpp"

#include <algorithm>
#include <array>
#include <new>

#include "reference/number_type.hpp"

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

Array::Array(const Format& format, Memory memory, uint64_t seed, const Draw& draw)
    : Array(format, memory) {
  if (view_.shape.empty()) {
    draws_ =
        std::make_shared<Array>(format.block == 1 ? Format{format.shape, format.strides}
                                                  : plain_format(format.shape, TILEFOLD_F32, "axb"),
                                memory);
    view_ = draws_->view();
  }
  const size_t axis = format.row_axis();
  const Format logical = plain_format(format.shape, TILEFOLD_F32, "abx");
  const int64_t length = format.shape[axis];
  const int64_t logical_step = logical.strides[axis];
  const int64_t step = view_.strides[axis];
  std::array<double, 256> buffer{};
  for_each_row(format.shape, axis, [&](Index index) {
    for (int64_t place = logical.offset(index); index[axis] < length;) {
      const Index start = index;
      const std::span values(buffer.data(),
                             std::min(buffer.size(), static_cast<size_t>(length - start[axis])));
      for (double& value : values) {
        Random random = Random::stream(seed, static_cast<uint64_t>(place));
        value = draw(index, random);
        place += logical_step;
        ++index[axis];
      }
      if (draws_) round_and_store(format.type, values, element(start).data(), format.strides[axis]);
      float* const row = &view_[start];
      for (int64_t i = 0; i < std::ssize(values); ++i) {
        row[i * step] = static_cast<float>(values[static_cast<size_t>(i)]);
      }
    }
  });
}

Array Array::in_order(const std::string& order) const {
  const Format format = plain_format(view_.shape, TILEFOLD_F32, order);
  if (view_.strides == format.strides) return *this;
  Array copy(format, Memory::guarded);
  const size_t axis = format.shape.back() < 8 ? format.row_axis() : format.shape.size() - 1;
  for_each_row(format.shape, axis, [&](const Index& row) {
    const float* const source = &view_[row];
    float* const target = &copy.view()[row];
    for (int64_t i = 0; i < format.shape[axis]; ++i) {
      target[i * format.strides[axis]] = source[i * view_.strides[axis]];
    }
  });
  return copy;
}

std::span<std::byte> Array::element(const Index& index) const {
  const size_t size = number_type(format_.type).bytes;
  return bytes_.subspan(static_cast<size_t>(format_.offset(index)) * size, size);
}

double Array::at(const Index& index) const {
  return load_number(format_.type, element(index).data());
}

}  // namespace tilefold::cli
