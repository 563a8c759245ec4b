// What the files of this folder share. Each translates one family of ONNX's operators.
//
// A translator gives a node's outputs their shapes and the node its recipe, or throws a Refusal. It
// need not look at types and ranks, which are checked afterwards, so that a node which is left to
// ONNX Runtime still has shapes.
#pragma once

#include "onnx/graph/builder.hpp"

namespace tilefold::onnx {

struct Translator {
  std::function<void(Node&)> translate;
  bool takes_bytes = false;  // Beside floats.
};

using Translators = std::map<std::string, Translator>;

Translators convolution_translators();
Translators elementwise_translators();
Translators matrix_translators();
Translators norm_translators();
Translators pooling_translators();
Translators quantized_translators();
Translators rearranging_translators();
Translators reduction_translators();
Translators reshaping_translators();
Translators resize_translators();

// Translates a node whose outputs are lists of sizes, and have their shapes.
void translate_sizes(Node& node);

// These give a translated node a better recipe if it ends an operation that was exported in pieces.
void recognise_activation_pieces(Node& node);
void recognise_norm_pieces(Node& node);

// Gives the producer if it has this operator, and nothing but `user` reads its result.
Node* piece(const Edge& edge, std::string_view op, const Node* user);

// Finishes the translation of a node with one output.
void define(Node& node, Numbers shape, std::function<Value(Builder&)> result);

// Gives the elements of a list of sizes. They are unknown if it does not follow from extents.
Numbers listed_sizes(const Edge& edge);

// Gives the axes that a reduction takes, in rising order.
Integers reduced_axes(const Node& node);
Numbers reduced_shape(const Numbers& shape, const Integers& axes, bool keeps_axes);

// One axis of a Slice.
struct Cut {
  size_t axis;
  Number start;
  Number stop;
  int64_t step;

  Number first(const Number& extent) const;
  Number count(const Number& extent) const;
};

std::vector<Cut> cuts_of(const Node& slice, const Numbers& starts, const Numbers& stops);

// Gives the axes of the input in the order in which a Transpose leaves them.
Integers permutation_of(const Node& transpose);

}  // namespace tilefold::onnx
