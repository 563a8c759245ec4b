#include "ops/conv/weights/split_pairs.hpp"

#include <bit>
#include <cstring>

namespace tilefold::impl::conv {
namespace {

bool is_large_pair(int32_t first, int32_t second) { return std::abs(first + second) > 128; }

// Whether a word needs an extra row. weight(input, output) counts both from the panel's first.
template <class Weight>
bool has_large_pair(int64_t word, const Panel& panel, const Weight& weight) {
  const int64_t end = std::min(4 * word + 4, panel.inputs.size());
  bool found = false;
  for (int64_t input = 4 * word; input + 1 < end; input += 2) {
    for (int64_t output = 0; output < panel.outputs.size(); ++output) {
      found |= is_large_pair(weight(input, output), weight(input + 1, output));
    }
  }
  return found;
}

}  // namespace

// The words must fit the buffer of those in 16 bits, and be fewer, so that no two sets of weights
// are packed alike.
bool can_split_pairs(const Problem& problem, const Target& target) {
  constexpr int64_t kLeastInputs = 16;
  return problem.is_int8() && !target.has_u8s8 && target.has_short_u8s8 && !problem.transposed &&
         problem.depth() == problem.group_inputs && problem.group_inputs >= kLeastInputs;
}

bool has_room_to_split(const void* weights, const WeightLayout& layout, const Panels& panels) {
  for (int64_t index = 0; index < panels.count(); ++index) {
    const Panel panel = panels[index];
    const auto* first = static_cast<const int8_t*>(
        layout.filter(weights, panel.outputs.begin, panels.group_outputs));
    const auto weight = [&](int64_t input, int64_t output) {
      return first[input * layout.strides.channel + output * layout.output];
    };
    int64_t room = panels.extra_rows;
    for (int64_t word = 0; word < panels.group_words; ++word) {
      if (has_large_pair(word, panel, weight) && --room < 0) return false;
    }
  }
  return true;
}

void pack_split_pairs(const Word* piece, const Panel& panel, const Panels& panels, Word* words) {
  using Bytes = std::array<int8_t, 4>;
  const auto weight = [&](int64_t input, int64_t output) {
    return input < panels.group_inputs ? std::bit_cast<int32_t>(piece[input * panel.width + output])
                                       : 0;
  };
  Word* const list = words + panels.group_words * panel.width;
  Word* const extras = list + panels.list_rows() * panel.width;
  std::fill(list, extras + panels.extra_rows * panel.width, Word{});
  int64_t count = 0;
  for (int64_t word = 0; word < panels.group_words; ++word) {
    const bool splits = count < panels.extra_rows && has_large_pair(word, panel, weight);
    for (int64_t output = 0; output < panel.width; ++output) {
      Bytes kept{};
      Bytes apart{};
      for (int i = 0; i < 4; ++i) {
        (splits && i % 2 == 1 ? apart : kept)[i] = int8_t(weight(4 * word + i, output));
      }
      words[word * panel.width + output] = std::bit_cast<Word>(kept);
      if (splits) extras[count * panel.width + output] = std::bit_cast<Word>(apart);
    }
    if (!splits) continue;
    const int64_t offset = word * kFloatBytes;
    std::memcpy(moved(list, ++count * int64_t{sizeof offset}), &offset, sizeof offset);
  }
  std::memcpy(moved(list, 0), &count, sizeof count);
}

void for_each_extra_row(const Word* words, const Panel& panel, const Panels& panels,
                        const std::function<void(int64_t, const Word*)>& visit) {
  if (panels.extra_rows == 0) return;
  const Word* const list = words + panels.group_words * panel.width;
  const auto entry = [&](int64_t index) {
    int64_t value = 0;
    std::memcpy(&value, moved(list, index * int64_t{sizeof value}), sizeof value);
    return value;
  };
  for (int64_t i = 0; i < entry(0); ++i) {
    visit(entry(i + 1) / kFloatBytes, list + (panels.list_rows() + i) * panel.width);
  }
}

}  // namespace tilefold::impl::conv
