#include "tests/network/random_graph.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace tilefold::graphs {
namespace {

using reference::element_count;

// Arguments are drawn in statements or braces, since a call's have no fixed order.
class Drawer {
 public:
  explicit Drawer(uint64_t seed) : graph_(seed), random_(Random::stream(seed, 1000)) {}

  RandomGraph draw() && {
    constexpr std::array kMotifs = {
        &Drawer::conv_block,    &Drawer::norm_between, &Drawer::preactivation,
        &Drawer::excitation,    &Drawer::branches,     &Drawer::dense_block,
        &Drawer::split,         &Drawer::upsampling,   &Drawer::shuffle,
        &Drawer::padded_conv,   &Drawer::chain,        &Drawer::attention,
        &Drawer::mixer,         &Drawer::int8_layers,  &Drawer::any_concat,
        &Drawer::any_view,      &Drawer::any_view,     &Drawer::any_operation,
        &Drawer::any_operation, &Drawer::any_operation};
    Id last = first_input();
    for (int64_t left = between(2, 5); left > 0; --left) {
      const Id x = as_image(one_in(4) ? any_node() : last);
      last = (this->*kMotifs.at(random_.below(kMotifs.size())))(x);
    }
    mark_outputs(last);
    return {std::move(graph_), std::move(invitations_)};
  }

 private:
  int64_t between(int64_t low, int64_t high) { return low + random_.below(high - low + 1); }
  bool one_in(int64_t count) { return random_.below(count) == 0; }
  template <class T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[random_.below(std::ssize(choices))];
  }

  Shape shape(Id x) const { return graph_.shape(x); }
  int rank(Id x) const { return static_cast<int>(shape(x).size()); }
  int any_axis(Id x) { return static_cast<int>(random_.below(rank(x))); }
  int64_t any_channels() { return among({1, 3, 4, 8, 8, 12, 16, 16, 20, 32}); }
  Type any_float() { return among({Type::f32, Type::bf16, Type::f16}); }
  Id any_node() { return random_.below(std::ssize(graph_.nodes())); }
  int64_t divisor_of(int64_t number) { return std::gcd(number, among({1, 2, 3, 4, 8})); }
  void invite(const std::string& fusion, const std::vector<Id>& nodes) {
    invitations_.emplace(fusion, nodes);
  }

  Id first_input() {
    Shape extents{one_in(16) ? 0 : among({1, 1, 2, 3}), any_channels()};
    const int axes = among({1, 2, 2, 2, 3});
    for (int i = 0; i < axes; ++i)
      extents.push_back(between(1, axes == 1 ? 30 : axes == 2 ? 9 : 4));
    return graph_.input(extents, one_in(12) ? Type::u8 : one_in(3) ? any_float() : Type::f32);
  }

  // Brings any value to what every motif takes: a small image of moderate floats.
  Id as_image(Id x) {
    if (rank(x) < 3 || std::ranges::count(shape(x), 0) > (shape(x)[0] == 0 ? 1 : 0)) x = 0;
    if (!is_float(graph_.type(x))) x = graph_.convert(x, Type::f32);
    if (graph_.nodes()[x].values.peak() > 8) x = graph_.apply(x, PostOp::tanh());
    if (shape(x)[1] > 64) x = graph_.slice(x, 1, -40);
    for (;;) {
      Shape pixels = shape(x);
      pixels[0] = std::max<int64_t>(pixels[0], 1);
      pixels[1] = 1;
      if (element_count(pixels) <= 130) return x;
      x = graph_.slice(x, int(std::ranges::max_element(pixels) - pixels.begin()), 0, kEnd, 2);
    }
  }

  // An earlier value that `fits`, or else x.
  template <class Fits>
  Id any_such(Id x, const Fits& fits) {
    std::vector<Id> found;
    for (Id id = 0; id < graph_.nodes().size(); ++id) {
      if (id != x && fits(id)) found.push_back(id);
    }
    return found.empty() ? x : found[random_.below(std::ssize(found))];
  }

  // A value to combine with x: an earlier one, or a new one that is broadcast.
  Id partner_of(Id x) {
    if (one_in(2)) {
      return any_such(x, [&](Id y) {
        return shape(y) == shape(x) && is_float(graph_.type(y)) &&
               graph_.nodes()[y].values.peak() <= 8;
      });
    }
    Shape extents = shape(x);
    for (int64_t& extent : extents) extent = one_in(2) ? 1 : extent;
    if (one_in(3)) extents.erase(extents.begin(), extents.begin() + between(1, rank(x)));
    return one_in(2) ? graph_.input(extents, graph_.type(x))
                     : graph_.constant(extents, graph_.type(x));
  }

  void mark_outputs(Id last) {
    std::vector<bool> is_read(graph_.nodes().size());
    for (const Node& node : graph_.nodes()) {
      for (const Id input : node.inputs) is_read[input] = true;
    }
    const int64_t rarity = among({4, 16, 1000});
    for (Id id = 0; id < is_read.size(); ++id) {
      if (id != last && (is_read[id] ? one_in(rarity) : !one_in(8))) graph_.output(id);
    }
    graph_.output(last);
    if (one_in(16)) graph_.output(last);
  }

  Id activation(Id x) {
    if (one_in(6)) return graph_.apply(x, PostOp::mul(), graph_.apply(x, PostOp::logistic()));
    if (one_in(2)) return graph_.relu(x);
    return graph_.apply(x, among({PostOp::relu(0.2F), PostOp::swish(), PostOp::gelu_erf(),
                                  PostOp::gelu_tanh(), PostOp::tanh(), PostOp::logistic(),
                                  PostOp::hardswish(), PostOp::elu(), PostOp::clip(-0.5F, 1),
                                  PostOp::mish(), PostOp::abs(), PostOp::linear(-0.5F, 0.25F)}));
  }

  // It keeps the image's size.
  ConvSpec plain_spec(Id x, int64_t channels) {
    ConvSpec spec{.channels = channels, .kernel = among({1, 3, 3}), .has_bias = !one_in(4)};
    if (one_in(6)) spec.dilation = 2;
    if (one_in(5)) spec.groups = std::gcd(channels, shape(x)[1]);
    if (spec.kernel == 3 && spec.groups == 1 && one_in(2)) spec.algorithm = Algorithm::winograd;
    if (one_in(6)) spec.algorithm = Algorithm::direct;
    return spec;
  }
  Id plain_conv(Id x, int64_t channels) { return graph_.conv(x, plain_spec(x, channels)); }

  Id any_conv(Id x) {
    ConvSpec spec = plain_spec(x, one_in(4) ? shape(x)[1] : any_channels());
    spec.has_relu = one_in(8);
    if (one_in(3)) {
      spec.algorithm = Algorithm::automatic;
      spec.kernel = between(1, rank(x) == 5 ? 3 : 5);
      spec.stride = between(1, 2);
      spec.transposed = one_in(2);
      if (spec.transposed) spec.padding = (spec.kernel - 1) / 2;
    }
    return graph_.conv(x, spec);
  }

  Id conv_block(Id x) {
    const bool is_residual = one_in(2);
    Id y = is_residual ? plain_conv(x, shape(x)[1]) : any_conv(x);
    std::vector<Id> after;
    if (!one_in(3)) after.push_back(y = graph_.norm(y, TILEFOLD_NORM_BATCH));
    if (is_residual) {
      const PostOp op = among({PostOp::add(), PostOp::add(), PostOp::sub(), PostOp::mul()});
      after.push_back(y = one_in(2) ? graph_.apply(y, op, x) : graph_.apply(x, op, y));
    }
    after.push_back(y = activation(y));
    invite("epilogue", after);
    return y;
  }

  Id norm_between(Id x) {
    x = any_conv(x);
    const int32_t kind = among({TILEFOLD_NORM_INSTANCE, TILEFOLD_NORM_GROUP});
    const Id norm = graph_.norm(x, kind, divisor_of(shape(x)[1]));
    const Id y = one_in(6) ? norm : activation(norm);
    if (y != norm) invite("norm between convolutions", {y});  // The norm is in its statistics too.
    return any_conv(y);
  }

  Id preactivation(Id x) {
    const Id norm = graph_.norm(x, TILEFOLD_NORM_BATCH);
    const Id y = activation(norm);
    invite("prologue", {norm, y});
    return any_conv(y);
  }

  Id excitation(Id x) {
    Shape axes(rank(x) - 2);
    std::iota(axes.begin(), axes.end(), 2);
    Id gate = graph_.reduce(x, TILEFOLD_REDUCE_MEAN, axes);
    gate = activation(graph_.conv(gate, {.channels = 4, .kernel = 1}));
    gate =
        graph_.apply(graph_.conv(gate, {.channels = shape(x)[1], .kernel = 1}), PostOp::logistic());
    const Id y =
        one_in(2) ? graph_.apply(x, PostOp::mul(), gate) : graph_.apply(gate, PostOp::mul(), x);
    invite("excitation", {y});
    return any_conv(y);
  }

  Id branches(Id x) {
    std::vector<Id> parts;
    for (int64_t left = between(2, 3); left > 0; --left) {
      const Id y = plain_conv(x, any_channels());
      parts.push_back(one_in(2) ? activation(y) : y);
    }
    const Id whole = graph_.concat(parts);
    invite("concatenation", {whole});
    return one_in(4) ? whole : any_conv(whole);
  }

  // Each concatenation takes the last one, or else all the parts again.
  Id dense_block(Id x) {
    const bool is_nested = one_in(2);
    const bool has_norms = one_in(2);
    std::vector<Id> parts{x = plain_conv(x, 8)};
    std::vector<Id> wholes;
    for (int64_t left = between(2, 3); left > 0; --left) {
      const Id y = has_norms ? graph_.relu(graph_.norm(x, TILEFOLD_NORM_BATCH)) : x;
      parts.push_back(plain_conv(y, among({4, 8})));
      wholes.push_back(x = graph_.concat(is_nested ? std::vector{x, parts.back()} : parts));
    }
    invite("dense block", wholes);
    return any_conv(x);
  }

  Id split(Id x) {
    x = plain_conv(x, among({7, 16, 24}));
    const Id left = graph_.part(x, 0, 2);
    const Id right = graph_.part(x, 1, 2);
    invite("split", {left, right});
    const Id y = plain_conv(right, shape(left)[1]);
    if (one_in(3)) return graph_.apply(y, PostOp::mul(), left);
    return graph_.concat(one_in(2) ? std::vector{left, right, y} : std::vector{y, left});
  }

  Id upsampling(Id x) {
    const Id y = graph_.upsample(one_in(2) ? activation(x) : x);
    invite("upsampling", {y});
    ConvSpec spec = plain_spec(y, among({3, 8, 16}));
    spec.kernel = 3;
    const Id z = graph_.conv(y, spec);
    return one_in(2) ? activation(z) : z;
  }

  Id shuffle(Id x) {
    const int64_t factor = rank(x) == 5 ? 2 : between(2, 3);
    const int64_t channels = among({1, 3, 32, 32}) * element_count(Shape(rank(x) - 2, factor));
    x = plain_conv(x, channels);
    if (one_in(3)) x = activation(x);
    const Id y = graph_.pixel_shuffle(x, factor, ShuffleOrder(between(0, 1)));
    invite("pixel shuffle", {y});
    return one_in(2) ? activation(y) : y;
  }

  Id any_pad(Id x, int axes, PadMode mode, bool may_crop) {
    Shape before;
    Shape after;
    for (int axis = rank(x) - axes; axis < rank(x); ++axis) {
      const int64_t extent = shape(x)[axis];
      const int64_t most = mode == PadMode::reflect ? extent - 1 : extent == 0 ? 0 : 2;
      const int64_t least = may_crop && extent > 3 ? -1 : 0;
      before.push_back(between(least, std::clamp<int64_t>(most, 0, 2)));
      after.push_back(between(least, std::clamp<int64_t>(most, 0, 2)));
    }
    return graph_.pad(x, mode, before, after);
  }

  Id padded_conv(Id x) {
    if (one_in(2)) x = plain_conv(x, any_channels());
    if (one_in(2)) x = activation(x);
    const PadMode mode =
        among({PadMode::zero, PadMode::zero, PadMode::reflect, PadMode::replicate});
    const Id y = any_pad(x, rank(x) - 2, mode, false);
    if (mode == PadMode::zero) invite("padding", {y});
    ConvSpec spec = plain_spec(y, any_channels());
    const Shape extents = shape(y);
    if (*std::min_element(extents.begin() + 2, extents.end()) > 2 * spec.dilation && !one_in(4)) {
      spec.padding = 0;
    }
    return graph_.conv(y, spec);
  }

  Id chain(Id x) {
    for (int64_t left = between(1, 4); left > 0; --left) {
      const int32_t kind = among({TILEFOLD_POST_ADD, TILEFOLD_POST_SUB, TILEFOLD_POST_MUL,
                                  TILEFOLD_POST_MIN, TILEFOLD_POST_MAX, TILEFOLD_POST_PRELU});
      if (one_in(3)) {
        x = activation(x);
      } else if (one_in(3)) {
        x = graph_.apply_by_channel(x, one_in(4) ? TILEFOLD_POST_DIV : kind);
      } else {
        const Id y = partner_of(x);
        x = one_in(2) ? graph_.apply(x, {kind}, y) : graph_.apply(y, {kind}, x);
      }
    }
    return x;
  }

  Id attention(Id x) {
    const Id all = graph_.flatten(graph_.conv(x, {.channels = 24, .kernel = 1}));
    const Id queries = graph_.transpose(graph_.part(all, 0, 3), {0, 2, 1});
    Id scores = graph_.matmul(queries, graph_.part(all, 1, 3));
    if (one_in(2)) scores = graph_.apply(scores, PostOp::linear(0.35F));
    const Id values = graph_.transpose(graph_.part(all, 2, 3), {0, 2, 1});
    const Id y = graph_.transpose(graph_.matmul(graph_.softmax(scores, -1), values), {0, 2, 1});
    return graph_.reshape_like(y, graph_.conv(x, {.channels = 8, .kernel = 1}));
  }

  // ConvNeXt's block, which works with the channels as the last axis.
  Id mixer(Id x) {
    Shape there(rank(x));
    std::iota(there.begin(), there.end(), 0);
    Shape back = there;
    std::rotate(there.begin() + 1, there.begin() + 2, there.end());
    std::rotate(back.begin() + 1, back.end() - 1, back.end());
    const Id turned = graph_.transpose(graph_.conv(x, {.groups = shape(x)[1]}), there);
    Id y = graph_.norm(turned, among({TILEFOLD_NORM_LAYER, TILEFOLD_NORM_RMS}), 1, -1);
    y = activation(graph_.linear(y, any_channels()));
    y = graph_.transpose(graph_.linear(y, shape(x)[1]), back);
    invite("transposition", {turned, y});
    return graph_.apply(y, PostOp::add(), x);
  }

  Id int8_layers(Id x) {
    const Type type = among({Type::u8, Type::s8});
    x = graph_.type(0) == Type::u8 ? 0 : graph_.convert(x, type);
    Id y = any_conv(x);
    if (one_in(2)) y = activation(y);
    y = graph_.convert(y, type);
    invite("quantization", {y});
    if (one_in(3)) y = graph_.pool(y, PoolKind::max, 3, 2);
    if (one_in(3)) y = one_in(2) ? any_concat(y) : any_pad(y, 1, PadMode(between(0, 2)), false);
    return one_in(4) ? y : any_conv(y);
  }

  // The parts may be inputs, repeats, views, or already in other concatenations.
  Id any_concat(Id x) {
    const int axis = one_in(3) ? any_axis(x) : 1;
    const auto fits = [&](Id y) {
      Shape extents = shape(y);
      if (rank(y) != rank(x) || graph_.type(y) != graph_.type(x)) return false;
      extents[axis] = shape(x)[axis];
      return extents == shape(x);
    };
    std::vector<Id> parts{x};
    for (int64_t left = between(0, 3); left > 0; --left) {
      const Id part = one_in(4) ? x : any_such(x, fits);
      parts.insert(parts.begin() + between(0, std::ssize(parts)), part);
    }
    const Id whole = graph_.concat(parts, axis);
    return one_in(3) ? graph_.concat({any_such(x, fits), whole}, axis) : whole;
  }

  Id any_slice(Id x) {
    const int axis = any_axis(x);
    const int64_t extent = shape(x)[axis];
    const int64_t start = between(0, extent / 2) - (one_in(3) ? extent : 0);
    const int64_t stop = one_in(3) ? kEnd : between(extent / 2, extent + 1);
    if (one_in(4))
      return graph_.slice(x, axis, stop, one_in(2) ? INT64_MIN : start, -between(1, 2));
    return graph_.slice(x, axis, start, stop, among({1, 1, 2, 3}));
  }

  Id any_reshape(Id x) {
    Shape extents = shape(x);
    const int64_t axis = between(0, rank(x) - 2);
    if (rank(x) < TILEFOLD_MAX_RANK && one_in(2)) {
      const int64_t factor = divisor_of(extents[axis + 1]);
      extents[axis + 1] /= factor;
      extents.insert(extents.begin() + axis + 1, factor);
    } else if (one_in(2)) {
      std::swap(extents[axis], extents[axis + 1]);
    } else {
      extents[axis + 1] *= extents[axis];
      extents.erase(extents.begin() + axis);
    }
    if (element_count(extents) > 0 && one_in(2)) extents[axis] = -1;
    return graph_.reshape(x, extents);
  }

  Id any_view(Id x) {
    for (int64_t left = between(1, 3); left > 0 && rank(x) > 1; --left) {
      Shape axes(rank(x));
      std::iota(axes.begin(), axes.end(), 0);
      for (int i = 1; i < rank(x); ++i) std::swap(axes[i], axes[between(0, i)]);
      x = one_in(3) ? any_slice(x) : one_in(2) ? any_reshape(x) : graph_.transpose(x, axes);
    }
    return x;
  }

  Id any_resize(Id x) {
    reference::ResizeReference resize{int32_t(between(0, 4)), int32_t(between(3, 8))};
    if (one_in(2)) {
      resize.mode = int32_t(between(0, 1));
      resize.coordinates = one_in(2) ? TILEFOLD_COORDINATES_PYTORCH
                           : resize.mode == TILEFOLD_RESIZE_LINEAR
                               ? TILEFOLD_COORDINATES_PYTORCH_CORNERS
                               : TILEFOLD_COORDINATES_PYTORCH_EXACT;
    }
    const bool by_scales = one_in(2);
    for (int axis = 2; axis < rank(x); ++axis) {
      if (by_scales) {
        resize.scales.push_back(among({shape(x)[axis] > 1 ? 0.5 : 1.0, 1.0, 1.5, 1.7, 2.0}));
      } else {
        resize.sizes.push_back(between(1, 2 * shape(x)[axis]));
      }
    }
    return graph_.resize(x, resize);
  }

  Id any_reduction(Id x) {
    Shape axes;
    for (int axis = shape(x)[0] == 0 ? 1 : 0; axis < rank(x); ++axis) {
      if (one_in(2) || (axes.empty() && axis == rank(x) - 1)) axes.push_back(axis);
    }
    const auto kind = int32_t(between(0, 1));
    return graph_.reduce(x, kind, axes, !one_in(3));
  }

  Id any_norm(Id x) {
    const auto kind = int32_t(between(0, 4));
    const auto axis = int(between(1, rank(x) - 1));
    const auto count = int(between(1, rank(x) - axis));
    const Id y = graph_.norm(x, kind, divisor_of(shape(x)[1]), axis, count);
    return one_in(2) ? chain(y) : y;
  }

  Id any_matmul(Id x) {
    Shape extents = shape(x);
    for (int64_t& extent : extents) extent = one_in(3) ? 1 : extent;
    extents.end()[-2] = shape(x).back();
    extents.back() = between(1, 20);
    extents.erase(extents.begin(), extents.begin() + between(0, rank(x) - 2));
    const Type type = graph_.type(x);
    const Id y =
        graph_.matmul(x, one_in(2) ? graph_.input(extents, type) : graph_.constant(extents, type));
    return one_in(2) ? chain(y) : y;
  }

  Id any_operation(Id x) {
    switch (between(0, 11)) {
      case 0: {
        const auto kind = PoolKind(between(0, 2));
        const int64_t window = between(2, 3);
        return chain(graph_.pool(x, kind, window, between(1, 2)));
      }
      case 1: return graph_.lrn(x);
      case 2: return graph_.softmax(x, any_axis(x));
      case 3: return graph_.convert(x, any_float());
      case 4: return any_reduction(x);
      case 5: return any_resize(x);
      case 6: {  // As in a U-Net, whose images may have any size.
        const Id small = graph_.pool(x, PoolKind::max, 3, 2);
        return graph_.concat({graph_.resize_like(small, x, ResizeMode(between(0, 1))), x});
      }
      case 7: {
        const auto mode = PadMode(between(0, 2));
        return any_pad(x, int(between(1, rank(x))), mode, true);
      }
      case 8: return graph_.pad_to_multiple(x, 4);
      case 9: return any_matmul(x);
      default: return any_norm(x);
    }
  }

  Graph graph_;
  Random random_;
  std::multimap<std::string, std::vector<Id>> invitations_;
};

}  // namespace

RandomGraph random_graph(uint64_t seed) { return Drawer(seed).draw(); }

}  // namespace tilefold::graphs
