#include "network/planning/lowering.hpp"

#include "network/planning/chain.hpp"
#include "network/planning/convolution.hpp"
#include "network/planning/copies.hpp"
#include "network/planning/measuring.hpp"
#include "network/planning/storage.hpp"
#include "ops/lrn/layer.hpp"
#include "ops/map/map.hpp"
#include "ops/matmul/matmul.hpp"
#include "ops/norm/coefficients.hpp"
#include "ops/norm/layer_norm.hpp"
#include "ops/pool/layer.hpp"
#include "ops/softmax/softmax.hpp"
#include "ops/sum/sum.hpp"

namespace tilefold::impl::network {
namespace {

// A block of attention's scores stays in L3, but has enough rows to repay the packing of the keys.
constexpr int64_t kMostScores = 1 << 20;
constexpr int64_t kLeastQueries = 192;

std::optional<View> view_of(const SharedConstant& constant) {
  return constant ? std::optional(View{.tensor = constant->tensor}) : std::nullopt;
}

// Gives a matrix of each batch in `batch`, whose last two extents are ignored.
View for_each_of(const View& matrices, Shape batch) {
  const Shape& own = matrices.shape();
  std::copy_n(own.extents.begin() + own.rank - 2, 2, batch.extents.begin() + batch.rank - 2);
  return matrices.broadcast_to(batch);
}

// Each operator() appends the actions of a group that such a node leads, and gives its value.
class Lowering {
 public:
  Lowering(const Graph& graph, const Program& program, const Shapes& shapes,
           std::span<const Tensor> inputs, std::span<const Tensor> outputs)
      : graph_(graph), program_(program), shapes_(shapes), inputs_(inputs), outputs_(outputs) {}

  Lowered finish() && {
    for (const Group& group : schedule_.groups) {
      group_ = &group;
      const int64_t first = std::ssize(actions_);
      graph_.naming(nodes_[group.main()].number, [&] {
        views_[group.last()] = shape().elements() == 0 ? place(channels_last(shape().rank))
                                                       : std::visit(*this, main().op);
      });
      if (std::ssize(actions_) > first) writers_[group.last()] = std::ssize(actions_) - 1;
      end_step(first, nodes_of(group), group.main());
    }
    for (int index = 0; index < std::ssize(outputs_); ++index) {
      const int64_t first = std::ssize(actions_);
      const Id value = program_.outputs[index];
      copies_.copy(views_[value], callers(Memory::output, index, outputs_[index]));
      end_step(first, {}, value);
    }
    return {std::move(actions_), std::move(steps_), storage_.buffer_bytes()};
  }

  View operator()(const node::Literal& op) const { return {.tensor = op.constant->tensor}; }
  View operator()(const node::Transpose& op) const { return input().permuted(op.axes); }

  View operator()(const node::Slice& op) const {
    return input().sliced(op.axis, shapes_.run_of(op, input().shape()));
  }

  // Blocked channels have no plain views.
  View operator()(const node::Input& op) {
    const View given = callers(Memory::input, op.index, inputs_[op.index]);
    return given.tensor.block == 1 ? given : copied(given, channels_last(shape().rank));
  }

  View operator()(const node::Reshape& /*op*/) {
    if (const auto view = input().reshaped(shape())) return *view;
    return reshaped(copied(input(), input().order_for_reshaping(shape())), shape());
  }

  View operator()(const node::Concat& op) {
    const View result = place(order_of(input()));
    int64_t start = 0;
    for (const Id part : main().inputs) {
      const int64_t count = shapes_[part][op.axis];
      copies_.copy(views_[part], result.sliced(op.axis, {start, count}));
      start += count;
    }
    return result;
  }

  View operator()(const node::Pad& op) {
    const View result = place(order_of(input()));
    copies_.pad(op, shapes_, input(), result);
    return result;
  }

  View operator()(const node::Shuffle& op) {
    const View result = place(order_of(input()));
    copies_.shuffle(op, input(), result);
    return result;
  }

  View operator()(const node::Convert& op) {
    const View result = place(order_of(input()));
    copies_.convert(op, input(), result);
    return result;
  }

  View operator()(const node::Apply& /*op*/) { return map(); }
  View operator()(const node::Normalize& /*op*/) { return map(); }

  View operator()(const node::Conv& op) {
    const std::vector<Link>& prologue = group_->prologue;
    Id source = group_->doubles ? op.undoubled : main().inputs[0];
    if (!prologue.empty()) source = nodes_[prologue[0].node].inputs[prologue[0].side];
    return lower_convolution({op,
                              *group_,
                              {prologue, nodes_, shapes_, views_},
                              chain_of(*group_),
                              views_[source],
                              shapes_[group_->head],
                              nodes_[group_->last()].type},
                             storage_, copies_, actions_);
  }

  View operator()(const node::Pool& op) {
    const Chain chain = chain_of(*group_);
    const View result = place(chain.layout_for(channels_last(shape().rank)));
    actions_.push_back({std::make_shared<pool::Layer>(op.settings, chain.post_ops, cpu_), input(),
                        chain.seen_by_head(result), chain.operands});
    return result;
  }

  View operator()(const node::Matmul& /*op*/) {
    const Chain chain = chain_of(*group_);
    const View result = place(chain.layout_for(kRowMajor));
    if (group_->scores.empty()) {
      actions_.push_back(product(input(), input(1), chain, chain.seen_by_head(result)));
    } else {
      attend(chain, chain.seen_by_head(result));
    }
    return result;
  }

  View operator()(const node::Lrn& op) {
    return add(
        {std::make_shared<lrn::Layer>(op.settings, cpu_), input(), place(order_of(input()))});
  }

  View operator()(const node::Resize& op) {
    return add({std::make_shared<resize::Resize>(op.settings, cpu_), input(),
                place(channels_last(shape().rank))});
  }

  View operator()(const node::Softmax& op) {
    return add(softmax(input(), place(order_of(input())), op.axis));
  }

  View operator()(const node::Statistics& op) {
    const int64_t writer = writers_[main().inputs[0]];
    std::vector<View> measured;
    if (writer >= 0) measured = measure_while_writing(input(), actions_[writer], storage_);
    return add({.operation = std::make_shared<norm::Coefficients>(op.groups, op.epsilon, cpu_),
                .input = input(),
                .output = place(kRowMajor),
                .operands = measured,
                .weights = view_of(op.affine.scale),
                .bias = view_of(op.affine.shift)});
  }

  View operator()(const node::LayerNorm& op) {
    return add({.operation =
                    std::make_shared<norm::LayerNorm>(op.axes, op.subtracts_mean, op.epsilon, cpu_),
                .input = input(),
                .output = place(order_of(input())),
                .overwrites = Overwrites::input_or_operands,
                .weights = view_of(op.affine.scale),
                .bias = view_of(op.affine.shift)});
  }

  View operator()(const node::Sum& op) {
    Shape kept = input().shape();
    for (int axis = 0; axis < kept.rank; ++axis) {
      if (op.axes[axis]) kept.extents[axis] = 1;
    }
    const Tensor layout = dense(kept, Type::f32, order_of(input()));
    const View result = place(order_of(reshaped({.tensor = layout}, shape())));
    actions_.push_back(
        {std::make_shared<sum::Sum>(op.is_mean, cpu_), input(), reshaped(result, kept)});
    return result;
  }

  // No tensor depends on a size's node, so none leads a group.
  View operator()(const node::Extent& /*op*/) const { std::abort(); }
  View operator()(const node::Arithmetic& /*op*/) const { std::abort(); }

 private:
  const Node& main() const { return nodes_[group_->main()]; }
  const View& input(size_t index = 0) const { return views_[main().inputs[index]]; }
  const Shape& shape() const { return shapes_[group_->last()]; }
  View place(const Order& order) { return storage_.place(group_->last(), order); }
  Chain chain_of(const Group& group) const { return {group.links, nodes_, shapes_, views_}; }

  static Order order_of(const View& view) { return network::order_of(view.tensor); }

  // For a view that is known to allow it.
  static View reshaped(const View& view, const Shape& shape) {
    return view.reshaped(shape).value();  // NOLINT(bugprone-unchecked-optional-access)
  }

  View add(Action action) { return actions_.emplace_back(std::move(action)).output; }

  View copied(const View& view, const Order& order) {
    const View copy = storage_.temporary(view.shape(), view.tensor.type, order);
    copies_.copy(view, copy);
    return copy;
  }

  // The result follows the layout of the tensor that is least broadcast.
  View map() {
    const Chain chain = chain_of(*group_);
    const View source = input().broadcast_to(shapes_[group_->main()]);
    const auto fullness = [](const View& view) {
      return -std::ranges::count(view.tensor.strides, 0);
    };
    const View* fullest = &source;
    for (const View& operand : chain.operands) {
      if (fullness(operand) > fullness(*fullest)) fullest = &operand;
    }
    const View result = place(chain.layout_for(order_of(*fullest)));
    actions_.push_back({std::make_shared<map::Map>(chain.post_ops, cpu_), source,
                        chain.seen_by_head(result), chain.operands, Overwrites::input_or_operands});
    return result;
  }

  Action softmax(const View& from, const View& to, int axis) const {
    return {.operation = softmax_,
            .input = from,
            .output = to,
            .overwrites = Overwrites::input_or_operands,
            .axis = axis};
  }

  Action product(const View& left, const View& right, const Chain& chain,
                 const View& result) const {
    return {.operation = std::make_shared<matmul::Matmul>(chain.post_ops, cpu_),
            .input = for_each_of(left, result.shape()),
            .output = result,
            .operands = chain.operands,
            .weights = for_each_of(right, result.shape())};
  }

  void attend(const Chain& chain, const View& result) {
    const Group& first = group_->scores.front();
    const std::vector<Id>& factors = nodes_[first.head].inputs;
    const Shape& all = shapes_[first.last()];
    const int rows = all.rank - 2;
    const int64_t queries = all[rows];
    const int64_t each_query = std::max<int64_t>(all.elements() / queries, 1);
    const int64_t block = even_block(queries, std::max(kLeastQueries, kMostScores / each_query));
    Shape of_block = all;
    of_block.extents[rows] = block;
    const View scores = storage_.temporary(of_block, nodes_[first.last()].type, kRowMajor);
    const View no_scores = View{}.broadcast_to(all);  // It only lends its shape.
    const Action scoring =
        product(views_[factors[0]], views_[factors[1]], chain_of(first), no_scores);
    const Action mixing = product(no_scores, input(1), chain, result);
    for (int64_t start = 0; start < queries; start += block) {
      const Run run{start, std::min(block, queries - start)};
      const View weights = scores.sliced(rows, {0, run.count});
      if (all.elements() > 0) {
        add_rows(scoring, run).output = weights;
        actions_.push_back(softmax(weights, weights, rows + 1));
      }
      add_rows(mixing, run).input = for_each_of(weights, result.shape());
    }
  }

  // Appends some rows of a product.
  Action& add_rows(const Action& whole, const Run& run) {
    Action& action = actions_.emplace_back(whole);
    const int axis = action.output.shape().rank - 2;
    action.input = action.input.sliced(axis, run);
    action.output = action.output.sliced(axis, run);
    for (View& operand : action.operands) operand = operand.sliced(axis, run);
    return action;
  }

  std::vector<Id> nodes_of(const Group& group) const {
    std::vector<Id> ids = group.scores.empty() ? std::vector<Id>() : nodes_of(group.scores.front());
    const auto add_node = [&](Id id) {
      ids.push_back(id);
      ids.insert(ids.end(), nodes_[id].absorbed.begin(), nodes_[id].absorbed.end());
    };
    if (group.doubles || !group.scores.empty()) add_node(nodes_[group.head].inputs[0]);
    if (group.head != kNoNode) add_node(group.head);
    for (const Link& link : group.prologue) add_node(link.node);
    for (const Link& link : group.links) add_node(link.node);
    std::ranges::sort(ids);
    return ids;
  }

  void end_step(int64_t first_action, std::vector<Id> nodes, Id main) {
    const Range actions{first_action, std::ssize(actions_)};
    if (actions.size() > 0) steps_.push_back({std::move(nodes), main, actions});
  }

  const Graph& graph_;
  const Program& program_;
  const Shapes& shapes_;
  std::span<const Tensor> inputs_;
  std::span<const Tensor> outputs_;
  const Cpu& cpu_ = graph_.cpu();
  const std::vector<Node>& nodes_ = program_.nodes;

  Schedule schedule_ = fuse(program_, shapes_);
  Storage storage_{program_, shapes_, schedule_, outputs_};
  std::vector<View> views_ = std::vector<View>(nodes_.size());
  std::vector<int64_t> writers_ = std::vector<int64_t>(nodes_.size(), -1);  // Their last actions.
  std::vector<Action> actions_;
  std::vector<Step> steps_;
  Copies copies_{actions_, cpu_};
  std::shared_ptr<const Operation> softmax_ = std::make_shared<softmax::Softmax>(cpu_);
  const Group* group_ = nullptr;  // The one that is being lowered.
};

}  // namespace

Lowered lower(const Graph& graph, const Program& program, const Shapes& shapes,
              std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  return Lowering(graph, program, shapes, inputs, outputs).finish();
}

}  // namespace tilefold::impl::network
