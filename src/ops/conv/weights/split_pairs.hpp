// Lets a pointwise int8 layer multiply bytes on a CPU without VNNI, and stay exact. The instruction
// there adds pairs of products in 16 bits, which no input can overflow if the two weights add up to
// 128 at most. Few pairs of trained weights pass that. A row of words that has one is split: the
// second weights of its pairs move to an extra row, as Gemm::Extras describes.
#pragma once

#include "ops/conv/weights/panels.hpp"

namespace tilefold::impl::conv {

// Whether a layer of this shape could split pairs, if its weights had few enough large ones.
bool can_split_pairs(const Problem& problem, const Target& target);

// Whether each of these panels, which are cut for split pairs, has room for its extra rows.
bool has_room_to_split(const void* weights, const WeightLayout& layout, const Panels& panels);

// Joins a piece into words of four bytes, with their extra rows.
void pack_split_pairs(const Word* piece, const Panel& panel, const Panels& panels, Word* words);

// Calls visit(the word of input, its weights) for each extra row of a packed panel.
void for_each_extra_row(const Word* words, const Panel& panel, const Panels& panels,
                        const std::function<void(int64_t, const Word*)>& visit);

}  // namespace tilefold::impl::conv
