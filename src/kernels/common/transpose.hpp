// Transposes small matrices in registers.
#pragma once

#include <vector>

#include "jit/builder.hpp"

namespace tilefold::impl {

// Turns rows of `columns` lanes into their columns, a row for each.
void transpose(jit::Builder& k, std::vector<jit::Vec>& rows, int columns);

// Transposes a matrix with `columns` columns whose rows follow one another through the vectors, as
// the result's do. Each result draws on every vector, so there should be few.
void transpose_dense(jit::Builder& k, std::vector<jit::Vec>& vectors, int columns);

}  // namespace tilefold::impl
