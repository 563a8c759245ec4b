#include "api/arguments.hpp"

#include <algorithm>

#include "base/thread_pool.hpp"

namespace tilefold::impl::api {
namespace {

static_assert(TILEFOLD_MAX_RANK == kMaxRank);
static_assert(TILEFOLD_F16 == int(Type::f16) && TILEFOLD_S32 == int(Type::s32));
static_assert(TILEFOLD_BACKWARD_WEIGHTS == int(Pass::backward_weights));

// A field that is appended must change its struct's size, so no struct ends in padding.
static_assert(offsetof(tilefold_post_op, sum_zero_point) + sizeof(int32_t) ==
              sizeof(tilefold_post_op));
static_assert(std::has_unique_object_representations_v<tilefold_executor> &&
              std::has_unique_object_representations_v<tilefold_tensor> &&
              std::has_unique_object_representations_v<tilefold_quantization> &&
              std::has_unique_object_representations_v<tilefold_call>);

Executor to_executor(const tilefold_executor* pointer) {
  if (pointer == nullptr) return default_executor();
  const tilefold_executor& executor = sized(pointer, "the executor");
  if (executor.run == nullptr) refuse("the executor's run is NULL, but it is required");
  if (executor.workers < 1 || executor.workers > kMaxWorkers) {
    refuse("the executor has ", executor.workers, " workers, but it must have 1 to ", kMaxWorkers);
  }
  return {executor.run, executor.context, static_cast<int>(executor.workers)};
}

Quantization to_quantization(const tilefold_quantization* pointer, const char* name, Data data) {
  if (pointer == nullptr) return {};
  const tilefold_quantization& given = sized(pointer, name);
  const auto values = [&](const auto* first, size_t count, const char* what) {
    if (count >= kHuge) refuse(name, " has ", count, what, ", but it must have fewer than 2^50");
    if (data == Data::needed && count > 0 && first == nullptr) {
      refuse(name, " has ", count, what, ", but their pointer is NULL");
    }
    return std::span(first, count);
  };
  return {values(given.scales, given.scale_count, " scales"),
          values(given.zero_points, given.zero_point_count, " zero points")};
}

}  // namespace

tilefold_call call_or_default(const tilefold_call* pointer) {
  return pointer != nullptr ? sized(pointer, "the call struct") : tilefold_call_init();
}

Quantizations to_quantizations(const tilefold_call& call, Data data) {
  return {to_quantization(call.input_quantization, "the input's quantization", data),
          to_quantization(call.weight_quantization, "the weights' quantization", data),
          to_quantization(call.output_quantization, "the output's quantization", data)};
}

Resources to_resources(const tilefold_call& call) {
  Resources resources{to_executor(call.executor)};
  if (call.scratch != nullptr) {
    resources.scratch.emplace(static_cast<std::byte*>(call.scratch),
                              std::min<size_t>(call.scratch_bytes, kHuge));
  }
  return resources;
}

Type to_type(int32_t type, const char* name) {
  if (type < TILEFOLD_F32 || type > TILEFOLD_S32) {
    refuse(name, " has type ", type,
           ", but it must be TILEFOLD_F32, _BF16, _F16, _S8, _U8 or _S32");
  }
  return static_cast<Type>(type);
}

bool to_flag(int64_t flag, const char* name) {
  if (flag != 0 && flag != 1) refuse(name, " is ", flag, ", but it must be 0 or 1");
  return flag == 1;
}

Pass to_pass(int32_t pass) {
  if (pass < TILEFOLD_FORWARD || pass > TILEFOLD_BACKWARD_WEIGHTS) {
    refuse("pass is ", pass, ", but it must be TILEFOLD_FORWARD or a TILEFOLD_BACKWARD_ value");
  }
  return static_cast<Pass>(pass);
}

Shape to_shape(int32_t rank, const int64_t* extents, const char* name) {
  if (rank < 0 || rank > kMaxRank) {
    refuse(name, " has ", rank, " dimensions, but a tensor has 0 to ", kMaxRank);
  }
  Shape shape{rank};
  std::copy_n(extents, rank, shape.extents.begin());
  validate_size(Tensor{nullptr, shape}, name);
  return shape;
}

Tensor to_tensor(const tilefold_tensor* pointer, const char* name, Data data) {
  const tilefold_tensor& view = sized(pointer, name);
  const Type type = to_type(view.type, name);
  Tensor tensor{view.data, to_shape(view.rank, view.shape, name), {}, type, view.block};
  if (view.block != 1 && view.block != TILEFOLD_BLOCKED_8 && view.block != TILEFOLD_BLOCKED_16) {
    refuse(name, " has block ", view.block, ", but it must be 1, 8 or 16");
  }
  if (view.block > 1 && view.rank < 2) {
    refuse(name, " is blocked, but its shape ", tensor.shape, " has no axis for channels");
  }
  for (int axis = 0; axis < view.rank; ++axis) {
    // A stride that is never taken may be anything.
    if (view.shape[axis] > (axis == 1 ? view.block : 1)) tensor.strides[axis] = view.strides[axis];
  }
  validate_size(tensor, name);
  if (data == Data::needed && tensor.data == nullptr && tensor.shape.elements() > 0) {
    refuse(name, " has shape ", tensor.shape, ", but its data is NULL");
  }
  return tensor;
}

std::optional<Tensor> to_optional_tensor(const tilefold_tensor* pointer, const char* name,
                                         Data data) {
  if (pointer == nullptr) return std::nullopt;
  return to_tensor(pointer, name, data);
}

std::vector<PostOpSetting> to_post_ops(const tilefold_post_op* post_ops, size_t count) {
  if (count > kMaxPostOps) refuse("there are ", count, " post-ops, but the limit is ", kMaxPostOps);
  std::vector<PostOpSetting> settings;
  for (size_t i = 0; i < count; ++i) {
    const tilefold_post_op& op = sized(post_ops + i, "a post-op");
    settings.push_back(
        {static_cast<PostOpKind>(op.kind), op.alpha, op.beta,
         to_optional_tensor(op.operand, "a post-op's operand", Data::needed),
         op.sum_type != 0 ? std::optional(to_type(op.sum_type, "a sum")) : std::nullopt,
         op.sum_zero_point});
  }
  return settings;
}

}  // namespace tilefold::impl::api
