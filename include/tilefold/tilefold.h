/* Tilefold's C ABI: layers on kernels that are generated at run time. network.h joins them.
 *
 * Every struct starts with its own size, which is also the step in an array of them, so later
 * releases can append fields. Start from the tilefold_*_init functions, which set the size and the
 * defaults. A call that fails returns a status, sets tilefold_last_error and changes nothing. */
#ifndef TILEFOLD_TILEFOLD_H
#define TILEFOLD_TILEFOLD_H

/* NOLINTBEGIN(modernize-*): this header is C. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifndef TILEFOLD_API
#ifdef _WIN32
#define TILEFOLD_API /* The DLL lists its exports, and a function needs no mark to be imported. */
#else
#define TILEFOLD_API __attribute__((visibility("default")))
#endif
#endif

#ifdef __cplusplus
extern "C" {
#endif

enum { TILEFOLD_MAX_RANK = 5, TILEFOLD_MAX_SPATIAL_RANK = 3 };

typedef enum tilefold_status {
  TILEFOLD_OK = 0,
  TILEFOLD_INVALID_ARGUMENT = 1,
  TILEFOLD_OUT_OF_MEMORY = 2,
  TILEFOLD_INTERNAL_ERROR = 3
} tilefold_status;

/* The message of this thread's latest failure. It is valid until the thread's next failure. */
TILEFOLD_API const char* tilefold_last_error(void);

/* The library's version, as "major.minor.patch". */
TILEFOLD_API const char* tilefold_version(void);

/* The instruction set in use, spelled as in TILEFOLD_ISA: "amx", "avx512_bf16", "avx512_vnni",
 * "avx512", "avx2_vnni", "avx2", "neon_bf16", "neon_i8mm", "neon_dot", "neon" or "interpreter". */
TILEFOLD_API tilefold_status tilefold_get_isa(const char** name);

/* Bounds the memory in which all layers together keep plans and generated code, and returns the
 * bound that held before: 32 MiB at first. What was used longest ago goes first, once no call is
 * running it, but a cycle of plans that does not fit keeps most of those that do. Equal layers
 * share their plans. What a _prepare function made stays as long as its layer, and does not count.
 */
TILEFOLD_API size_t tilefold_set_cache_limit(size_t bytes);

/* ---- Threads ---- */

/* Sizes the default pool, the calling thread included. 0 restores the default: the CPUs that the
 * affinity mask and the cgroup quota allow. Results do not depend on the count. */
TILEFOLD_API tilefold_status tilefold_set_num_threads(int32_t count);
TILEFOLD_API int32_t tilefold_get_num_threads(void);

typedef void (*tilefold_job)(void* argument, int32_t index);

/* A caller's own threads. `run` calls job(argument, i) once for each i in [0, count) and returns
 * when all have ended; count is at most `workers`. Jobs never wait for each other, so they may run
 * in any order, on any threads, or one after another. */
typedef struct tilefold_executor {
  size_t size;
  void (*run)(void* context, int32_t count, tilefold_job job, void* argument);
  void* context;
  int64_t workers;
} tilefold_executor;

static inline tilefold_executor tilefold_executor_init(void (*run)(void* context, int32_t count,
                                                                   tilefold_job job,
                                                                   void* argument),
                                                       void* context, int64_t workers) {
  const tilefold_executor executor = {sizeof(tilefold_executor), run, context, workers};
  return executor;
}

/* ---- Tensors ---- */

/* A result is rounded to nearest, ties to even. Integers saturate, and NaN gives their lowest. */
enum {
  TILEFOLD_F32 = 1,
  TILEFOLD_BF16 = 2,
  TILEFOLD_F16 = 3,
  TILEFOLD_S8 = 4,
  TILEFOLD_U8 = 5,
  TILEFOLD_S32 = 6
};

/* Memory orders for tilefold_tensor_init. The blocked ones are oneDNN's nChw8c and nChw16c. */
enum {
  TILEFOLD_CHANNELS_FIRST = 0,
  TILEFOLD_CHANNELS_LAST = 1,
  TILEFOLD_BLOCKED_8 = 8,
  TILEFOLD_BLOCKED_16 = 16
};

/* A view of the caller's memory. The shape is in logical order whatever the layout:
 * (N, C, spatial...) for activations and (O, I / groups, spatial...) for weights.
 * Strides count elements, and may be zero or negative. Only outputs are written. */
typedef struct tilefold_tensor {
  size_t size;
  void* data;
  int32_t type;
  int32_t rank;
  int64_t shape[TILEFOLD_MAX_RANK];
  int64_t strides[TILEFOLD_MAX_RANK];
  /* 1, or for activations 8 or 16: channel c then lies at c / block * strides[1] + c % block. The
   * rest of the last block belongs to the tensor. It is ignored in an input, and zeroed in an
   * output. */
  int64_t block;
} tilefold_tensor;

/* A dense tensor. Change `strides` afterwards for any other layout. */
static inline tilefold_tensor tilefold_tensor_init(const void* data, int32_t type, int32_t rank,
                                                   const int64_t* shape, int32_t layout) {
  tilefold_tensor tensor;
  memset(&tensor, 0, sizeof tensor);
  tensor.size = sizeof tensor;
  memcpy(&tensor.data, &data, sizeof data); /* Drops const without a warning. */
  tensor.type = type;
  tensor.rank = rank;
  tensor.block = layout > TILEFOLD_CHANNELS_LAST ? layout : 1;
  /* A bad rank or shape is reported where the tensor is used. */
  if (0 <= rank && rank <= TILEFOLD_MAX_RANK) {
    const int channels_last = layout == TILEFOLD_CHANNELS_LAST && rank > 2 ? 1 : 0;
    const uint64_t block = (uint64_t)tensor.block;
    uint64_t stride = block;
    for (int32_t i = rank - 1; i >= 0; --i) {
      int32_t axis = i;
      if (channels_last != 0 && i > 0) axis = i == rank - 1 ? 1 : i + 1;
      tensor.shape[axis] = shape[axis];
      tensor.strides[axis] = (int64_t)stride;
      stride *= axis == 1 ? ((uint64_t)shape[axis] + block - 1) / block : (uint64_t)shape[axis];
    }
  }
  return tensor;
}

/* A stored value q stands for scale * (q - zero_point). Each count is 0 for none, 1 for a value
 * that is common to all channels, or the number of channels. A scale lies from 2^-126 to 2^126,
 * and a zero point within the tensor's type. */
typedef struct tilefold_quantization {
  size_t size;
  const float* scales;
  size_t scale_count;
  const int32_t* zero_points;
  size_t zero_point_count;
} tilefold_quantization;

static inline tilefold_quantization tilefold_quantization_init(const float* scales,
                                                               size_t scale_count,
                                                               const int32_t* zero_points,
                                                               size_t zero_point_count) {
  const tilefold_quantization quantization = {sizeof(tilefold_quantization), scales, scale_count,
                                              zero_points, zero_point_count};
  return quantization;
}

/* ---- Post-ops ---- */

/* What a post-op makes of the running value x. NaN propagates through each of them. */
enum {
  TILEFOLD_POST_RELU = 1,        /* x if x > 0, else alpha * x */
  TILEFOLD_POST_CLIP = 2,        /* min(max(x, alpha), beta) */
  TILEFOLD_POST_ELU = 3,         /* x if x > 0, else alpha * (exp(x) - 1) */
  TILEFOLD_POST_GELU_ERF = 4,    /* x / 2 * (1 + erf(x / sqrt(2))) */
  TILEFOLD_POST_GELU_TANH = 5,   /* its approximation by tanh */
  TILEFOLD_POST_SWISH = 6,       /* x * logistic(alpha * x) */
  TILEFOLD_POST_HARDSWISH = 7,   /* x * hardsigmoid(x) */
  TILEFOLD_POST_HARDSIGMOID = 8, /* alpha * x + beta, clipped to [0, 1] */
  TILEFOLD_POST_LOGISTIC = 9,    /* 1 / (1 + exp(-x)) */
  TILEFOLD_POST_TANH = 10,
  TILEFOLD_POST_MISH = 11,   /* x * tanh(log(1 + exp(x))) */
  TILEFOLD_POST_LINEAR = 12, /* alpha * x + beta */
  TILEFOLD_POST_ABS = 13,
  TILEFOLD_POST_SQUARE = 14,
  TILEFOLD_POST_SQRT = 15,
  TILEFOLD_POST_EXP = 16,
  TILEFOLD_POST_LOG = 17,
  TILEFOLD_POST_SUM = 18, /* x + alpha * (what the output held before the call - sum_zero_point) */
  TILEFOLD_POST_SOFT_RELU = 19, /* log(1 + exp(alpha * x)) / alpha, which is softplus */
  TILEFOLD_POST_POW = 20,       /* alpha * pow(x, beta), as in C, but NaN always gives NaN */
  TILEFOLD_POST_ROUND = 21,     /* to the nearest integer, and ties to the even one */
  TILEFOLD_POST_ERF = 22,
  TILEFOLD_POST_SIN = 23, /* of any finite x, in radians */
  TILEFOLD_POST_COS = 24,

  /* Those from 64 on take an operand y. */
  TILEFOLD_POST_ADD = 64,
  TILEFOLD_POST_SUB = 65, /* x - y */
  TILEFOLD_POST_MUL = 66,
  TILEFOLD_POST_DIV = 67, /* x / y */
  TILEFOLD_POST_MIN = 68,
  TILEFOLD_POST_MAX = 69,
  TILEFOLD_POST_PRELU = 70 /* x if x > 0, else y * x */
};

/* An operand of rank 0 is a scalar, and one of rank 1 has a value for each channel. Any other is
 * broadcast to the output's shape by NumPy's rule. It may have any type; post-ops compute in f32.
 */
typedef struct tilefold_post_op {
  size_t size;
  const tilefold_tensor* operand; /* Copied into the layer. NULL: it comes with each call. */
  int64_t kind;
  float alpha;
  float beta;
  int32_t sum_type; /* How a sum reads the output: 0 for as it is, or a type of the same size. */
  int32_t sum_zero_point;
} tilefold_post_op;

static inline tilefold_post_op tilefold_post_op_init(int32_t kind, float alpha, float beta) {
  const tilefold_post_op post_op = {sizeof(tilefold_post_op), NULL, kind, alpha, beta, 0, 0};
  return post_op;
}

/* ---- Calls ---- */

/* The optional arguments of a call, beside its input and output. */
typedef struct tilefold_call {
  size_t size;
  const tilefold_tensor* operands; /* One for each post-op that lacks its operand, in order. */
  size_t operand_count;
  void* scratch; /* Any alignment. NULL: the library's own. */
  size_t scratch_bytes;
  const tilefold_executor* executor; /* NULL: the default pool. */

  /* For an int8 convolution and for tilefold_reorder. Their values may change with every call. */
  const tilefold_quantization* input_quantization;
  const tilefold_quantization* weight_quantization;
  const tilefold_quantization* output_quantization;
} tilefold_call;

static inline tilefold_call tilefold_call_init(void) {
  const tilefold_call call = {sizeof(tilefold_call), NULL, 0, NULL, 0, NULL, NULL, NULL, NULL};
  return call;
}

/* What a call computes: an operation's output, or the gradient of its input or of its weights. */
enum { TILEFOLD_FORWARD = 0, TILEFOLD_BACKWARD_DATA = 1, TILEFOLD_BACKWARD_WEIGHTS = 2 };

/* ---- Convolution ---- */

enum {
  TILEFOLD_ALGORITHM_AUTO = 0,
  TILEFOLD_ALGORITHM_DIRECT = 1,
  TILEFOLD_ALGORITHM_WINOGRAD = 2
};

enum {
  TILEFOLD_PADDING_EXPLICIT = 0,
  /* The output is ceil(input / stride) long; an odd total puts the extra padding after. */
  TILEFOLD_PADDING_SAME = 1
};

/* The arrays have an entry for each spatial axis, outermost first; further entries are ignored. */
typedef struct tilefold_conv_options {
  size_t size;
  int64_t stride[TILEFOLD_MAX_SPATIAL_RANK];
  int64_t dilation[TILEFOLD_MAX_SPATIAL_RANK]; /* 1 is dense. */
  int64_t padding_before[TILEFOLD_MAX_SPATIAL_RANK];
  int64_t padding_after[TILEFOLD_MAX_SPATIAL_RANK];
  int64_t output_padding[TILEFOLD_MAX_SPATIAL_RANK];
  int64_t groups;
  /* 1 makes it a transposed convolution, as in PyTorch. Its weights are (I, O / groups, kernel...).
   * Its padding, which must be explicit, crops the output. output_padding, which only it may have,
   * lengthens the output's end, by less than the stride or the dilation. */
  int64_t transposed;
  int32_t padding_mode;
  int32_t algorithm;
  const tilefold_post_op* post_ops; /* Applied in order, after the bias. At most 256. */
  size_t post_op_count;
  size_t max_packed_bytes; /* Limits the packed forms kept beside the copy of the weights. */
} tilefold_conv_options;

static inline tilefold_conv_options tilefold_conv_options_init(void) {
  tilefold_conv_options options;
  memset(&options, 0, sizeof options);
  options.size = sizeof options;
  for (int axis = 0; axis < TILEFOLD_MAX_SPATIAL_RANK; ++axis) {
    options.stride[axis] = 1;
    options.dilation[axis] = 1;
  }
  options.groups = 1;
  options.max_packed_bytes = SIZE_MAX;
  return options;
}

/* A convolution that holds its weights, and runs at any batch and image size. Many threads may use
 * one at once.
 *
 *   weights          input            output           sums
 *   f32, bf16, f16   f32, bf16, f16   f32, bf16, f16   f32
 *   s8               u8, s8           any type         s32, exact
 *
 * The bias may have any type. With s8 weights, padding stands for the input's zero point, and
 *
 *   x      = float(sum of (input - its zero point) * weights) * (input scale * weight scale) + bias
 *   output = post_ops(x) * (1 / output scale) + its zero point
 *
 * The input has one scale at most, and the weights have no zero points; their scales go by output
 * channel. An s32 output gets the sums themselves if nothing else is to be done to them. */
typedef struct tilefold_conv tilefold_conv;

/* Makes a layer, which copies all that it is given. `bias` and `options` may be NULL. */
TILEFOLD_API tilefold_status tilefold_conv_create(const tilefold_tensor* weights,
                                                  const tilefold_tensor* bias,
                                                  const tilefold_conv_options* options,
                                                  tilefold_conv** conv);

/* NULL is allowed. */
TILEFOLD_API void tilefold_conv_destroy(tilefold_conv* conv);

/* Both shapes have `rank` entries. */
TILEFOLD_API tilefold_status tilefold_conv_output_shape(const tilefold_conv* conv, int32_t rank,
                                                        const int64_t* input_shape,
                                                        int64_t* output_shape);

/* The output must not overlap the input or an operand, except that an operand may be the output
 * itself. `call` may be NULL, here and below. */
TILEFOLD_API tilefold_status tilefold_conv_run(const tilefold_conv* conv,
                                               const tilefold_tensor* input,
                                               const tilefold_tensor* output,
                                               const tilefold_call* call);

/* Plans, packs and generates code, so that a run with the same shapes, strides and worker count
 * does none of that and allocates nothing; runs that overlap in time must bring their own scratch
 * for that. The tensors' data pointers are not used. */
TILEFOLD_API tilefold_status tilefold_conv_prepare(const tilefold_conv* conv,
                                                   const tilefold_tensor* input,
                                                   const tilefold_tensor* output,
                                                   const tilefold_call* call);

/* Gives the bytes of scratch that suffice for such a run at any batch size, for all its workers.
 * The data pointers are not used. */
TILEFOLD_API tilefold_status tilefold_conv_scratch_bytes(const tilefold_conv* conv,
                                                         const tilefold_tensor* input,
                                                         const tilefold_tensor* output,
                                                         const tilefold_call* call, size_t* bytes);

/* Replaces the weights, and the bias unless that is NULL, by ones of the same shape and type.
 * It packs them on the call's threads and keeps every plan. Meanwhile, only
 * tilefold_conv_output_shape may use the layer. A forked child has all of the old values or all of
 * the new. */
TILEFOLD_API tilefold_status tilefold_conv_set_weights(tilefold_conv* conv,
                                                       const tilefold_tensor* weights,
                                                       const tilefold_tensor* bias,
                                                       const tilefold_call* call);

/* ---- Convolution for training ---- */

/* A convolution and its gradients, for weights that change at every step. It holds none: they come
 * with each call, which packs them in scratch. Each tensor may be f32, bf16 or f16, and sums are
 * f32. Many threads may use one at once. */
typedef struct tilefold_training_conv tilefold_training_conv;

/* `options` may be NULL. It must have no post-ops, and its max_packed_bytes has no effect. */
TILEFOLD_API tilefold_status tilefold_training_conv_create(int32_t rank,
                                                           const int64_t* weight_shape,
                                                           const tilefold_conv_options* options,
                                                           tilefold_training_conv** conv);

TILEFOLD_API void tilefold_training_conv_destroy(tilefold_training_conv* conv);

TILEFOLD_API tilefold_status tilefold_training_conv_output_shape(const tilefold_training_conv* conv,
                                                                 int32_t rank,
                                                                 const int64_t* input_shape,
                                                                 int64_t* output_shape);

/* Each tensor, or its gradient, has the place and the shape that it has in the forward pass.
 *
 *   TILEFOLD_...       input              weights            bias               output
 *   FORWARD            read               read               read               WRITTEN
 *   BACKWARD_DATA      GRADIENT WRITTEN   read               must be NULL       gradient read
 *   BACKWARD_WEIGHTS   read               GRADIENT WRITTEN   GRADIENT WRITTEN   gradient read
 *
 * `bias` may be NULL. What is written is overwritten, not added to, and must not overlap any other
 * tensor. */
TILEFOLD_API tilefold_status tilefold_training_conv_run(const tilefold_training_conv* conv,
                                                        int32_t pass, const tilefold_tensor* input,
                                                        const tilefold_tensor* weights,
                                                        const tilefold_tensor* bias,
                                                        const tilefold_tensor* output,
                                                        const tilefold_call* call);

/* As tilefold_conv_prepare. But a run that meets NaN or infinity may start again on another plan,
 * for which it allocates; if that fails, its results have been written in part. */
TILEFOLD_API tilefold_status tilefold_training_conv_prepare(
    const tilefold_training_conv* conv, int32_t pass, const tilefold_tensor* input,
    const tilefold_tensor* weights, const tilefold_tensor* bias, const tilefold_tensor* output,
    const tilefold_call* call);

/* As tilefold_conv_scratch_bytes. */
TILEFOLD_API tilefold_status tilefold_training_conv_scratch_bytes(
    const tilefold_training_conv* conv, int32_t pass, const tilefold_tensor* input,
    const tilefold_tensor* weights, const tilefold_tensor* bias, const tilefold_tensor* output,
    const tilefold_call* call, size_t* bytes);

/* ---- Instance and group norm for training ---- */

/* output = (input - mean) / sqrt(variance + epsilon) * scale + shift
 *
 * The input is (N, C, up to 3 spatial axes), and each group of channels in each sample has its own
 * mean and variance. The scale, the shift and their gradients have the shape (C), and may be NULL.
 * The statistics are dense row-major f32 of shape (3, N, C); any other tensor may be f32, bf16 or
 * f16. What is written must not overlap any other tensor. Many threads may use one at once. */
typedef struct tilefold_group_norm tilefold_group_norm;

/* With 0 groups each channel is one, which is instance norm. */
TILEFOLD_API tilefold_status tilefold_group_norm_create(int64_t groups, float epsilon,
                                                        tilefold_group_norm** norm);

/* NULL is allowed. */
TILEFOLD_API void tilefold_group_norm_destroy(tilefold_group_norm* norm);

/* Writes the output, and the statistics that the backward pass needs. */
TILEFOLD_API tilefold_status tilefold_group_norm_forward(
    const tilefold_group_norm* norm, const tilefold_tensor* input, const tilefold_tensor* scale,
    const tilefold_tensor* shift, const tilefold_tensor* output, const tilefold_tensor* statistics,
    const tilefold_call* call);

/* Overwrites the last three tensors. */
TILEFOLD_API tilefold_status tilefold_group_norm_backward(
    const tilefold_group_norm* norm, const tilefold_tensor* grad_output,
    const tilefold_tensor* input, const tilefold_tensor* scale, const tilefold_tensor* statistics,
    const tilefold_tensor* grad_input, const tilefold_tensor* grad_scale,
    const tilefold_tensor* grad_shift, const tilefold_call* call);

/* ---- Local response normalisation ---- */

enum {
  TILEFOLD_LRN_ACROSS_CHANNELS = 0,
  TILEFOLD_LRN_WITHIN_CHANNEL = 1 /* The window has the same reach on every spatial axis. */
};

/* Where a window of even length lies around position i. They all agree on an odd length. */
enum {
  TILEFOLD_LRN_PYTORCH = 0, /* A window of 4 covers i - 2 to i + 1. */
  TILEFOLD_LRN_ONNX = 1,    /* i - 1 to i + 2 */
  TILEFOLD_LRN_ONEDNN = 2   /* i - 1 to i + 1 */
};

/* output = input * (k + alpha / D * (the sum of input^2 over the window))^-beta
 *
 * D is `window` across channels, and window^(spatial rank) within one. The tensor's edges cut the
 * window short, and leave D as it is. */
typedef struct tilefold_lrn_options {
  size_t size;
  int64_t window;
  float alpha;
  float beta;
  float k;
  int32_t region;
  int64_t convention;
} tilefold_lrn_options;

static inline tilefold_lrn_options tilefold_lrn_options_init(int64_t window) {
  tilefold_lrn_options options;
  memset(&options, 0, sizeof options);
  options.size = sizeof options;
  options.window = window;
  options.alpha = 1e-4F;
  options.beta = 0.75F;
  options.k = 1;
  return options;
}

/* An LRN layer for any tensor (N, C, up to 3 spatial axes). Many threads may use one at once. */
typedef struct tilefold_lrn tilefold_lrn;

TILEFOLD_API tilefold_status tilefold_lrn_create(const tilefold_lrn_options* options,
                                                 tilefold_lrn** lrn);

/* NULL is allowed. */
TILEFOLD_API void tilefold_lrn_destroy(tilefold_lrn* lrn);

/* TILEFOLD_FORWARD takes NULL for grad_output, and its result is the output. The result of
 * TILEFOLD_BACKWARD_DATA is the input's gradient. All the tensors have one shape, each may be f32,
 * bf16 or f16, and the result must not overlap the others. */
TILEFOLD_API tilefold_status tilefold_lrn_run(const tilefold_lrn* lrn, int32_t pass,
                                              const tilefold_tensor* input,
                                              const tilefold_tensor* grad_output,
                                              const tilefold_tensor* result,
                                              const tilefold_call* call);

/* As tilefold_conv_prepare. */
TILEFOLD_API tilefold_status tilefold_lrn_prepare(const tilefold_lrn* lrn, int32_t pass,
                                                  const tilefold_tensor* input,
                                                  const tilefold_tensor* grad_output,
                                                  const tilefold_tensor* result,
                                                  const tilefold_call* call);

/* As tilefold_conv_scratch_bytes. */
TILEFOLD_API tilefold_status tilefold_lrn_scratch_bytes(const tilefold_lrn* lrn, int32_t pass,
                                                        const tilefold_tensor* input,
                                                        const tilefold_tensor* grad_output,
                                                        const tilefold_tensor* result,
                                                        const tilefold_call* call, size_t* bytes);

/* ---- Pooling ---- */

enum {
  TILEFOLD_POOL_MAX = 0,     /* NaN wins. The gradient goes where PyTorch sends it. */
  TILEFOLD_POOL_AVERAGE = 1, /* Of the window's positions inside the input. */
  /* Padding counts as zeros; what ceil_mode adds beyond it does not count. */
  TILEFOLD_POOL_AVERAGE_WITH_PADDING = 2
};

/* A window as long as the input's axis, for global pooling. That axis's stride is ignored. */
enum { TILEFOLD_WHOLE_AXIS = -1 };

/* The arrays have an entry for each spatial axis, outermost first; further entries are ignored. A
 * window that holds only padding gives an average of 0, or the input type's lowest finite value. */
typedef struct tilefold_pool_options {
  size_t size;
  int64_t window[TILEFOLD_MAX_SPATIAL_RANK];
  int64_t stride[TILEFOLD_MAX_SPATIAL_RANK];
  int64_t dilation[TILEFOLD_MAX_SPATIAL_RANK];
  int64_t padding_before[TILEFOLD_MAX_SPATIAL_RANK];
  int64_t padding_after[TILEFOLD_MAX_SPATIAL_RANK];
  int64_t spatial_rank; /* The spatial axes that inputs must have, or 0 for any number. */
  int32_t kind;
  int32_t ceil_mode;                /* 1 rounds the output's size up, as in PyTorch. */
  const tilefold_post_op* post_ops; /* A layer that has any runs only forward. */
  size_t post_op_count;
} tilefold_pool_options;

/* Every axis gets this window, and a stride as long. */
static inline tilefold_pool_options tilefold_pool_options_init(int32_t kind, int64_t window) {
  tilefold_pool_options options;
  memset(&options, 0, sizeof options);
  options.size = sizeof options;
  for (int axis = 0; axis < TILEFOLD_MAX_SPATIAL_RANK; ++axis) {
    options.window[axis] = window;
    options.stride[axis] = window;
    options.dilation[axis] = 1;
  }
  options.kind = kind;
  return options;
}

/* A pooling layer for any batch, channels and image size. Many threads may use one at once. */
typedef struct tilefold_pool tilefold_pool;

TILEFOLD_API tilefold_status tilefold_pool_create(const tilefold_pool_options* options,
                                                  tilefold_pool** pool);

/* NULL is allowed. */
TILEFOLD_API void tilefold_pool_destroy(tilefold_pool* pool);

TILEFOLD_API tilefold_status tilefold_pool_output_shape(const tilefold_pool* pool, int32_t rank,
                                                        const int64_t* input_shape,
                                                        int64_t* output_shape);

/* As tilefold_lrn_run. Forward, the input and the result may each have any type; the gradient takes
 * f32, bf16 and f16. That of an average uses only the input's shape, so its data may be NULL. */
TILEFOLD_API tilefold_status tilefold_pool_run(const tilefold_pool* pool, int32_t pass,
                                               const tilefold_tensor* input,
                                               const tilefold_tensor* grad_output,
                                               const tilefold_tensor* result,
                                               const tilefold_call* call);

/* As tilefold_conv_prepare. */
TILEFOLD_API tilefold_status tilefold_pool_prepare(const tilefold_pool* pool, int32_t pass,
                                                   const tilefold_tensor* input,
                                                   const tilefold_tensor* grad_output,
                                                   const tilefold_tensor* result,
                                                   const tilefold_call* call);

/* As tilefold_conv_scratch_bytes. */
TILEFOLD_API tilefold_status tilefold_pool_scratch_bytes(const tilefold_pool* pool, int32_t pass,
                                                         const tilefold_tensor* input,
                                                         const tilefold_tensor* grad_output,
                                                         const tilefold_tensor* result,
                                                         const tilefold_call* call, size_t* bytes);

/* ---- Reorder ---- */

/* Copies between tensors of one shape, in any layouts and types, that do not overlap. In f32,
 *
 *   output = (input - its zero point) * input scale * (1 / output scale) + its zero point
 *
 * Between tensors of one type and with no quantization, every bit is kept. Scales and zero points
 * that are not common go along `axis`: 1 for activations, and usually 0 for weights. */
TILEFOLD_API tilefold_status tilefold_reorder(const tilefold_tensor* input,
                                              const tilefold_tensor* output, int32_t axis,
                                              const tilefold_call* call);

/* ---- Softmax ---- */

/* Along `axis`, which counts from the end if it is negative, this computes in f32
 *
 *   output = exp(input - max(input)) / sum(exp(input - max(input)))
 *
 * The tensors have one shape, and each is f32, bf16 or f16. They must not overlap, unless they are
 * the very same view. */
TILEFOLD_API tilefold_status tilefold_softmax(const tilefold_tensor* input,
                                              const tilefold_tensor* output, int32_t axis,
                                              const tilefold_call* call);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#include "tilefold/network.h"

#endif
