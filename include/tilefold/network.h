/* Tilefold's C ABI for whole networks. tilefold.h includes this file, and states the conventions.
 *
 * A network is a graph. Each function that adds a node takes earlier values and gives a new one,
 * and copies all else that it is given. A value has a rank and a type but no sizes, so one network
 * runs on any batch and image size. Nodes are numbered from 0 in the order in which they were
 * added, and an error names the node by that number and by its label.
 *
 * One thread builds a network. Its first run, or anything else that plans, fixes the graph. Many
 * threads may then use it at once. */
#ifndef TILEFOLD_NETWORK_H
#define TILEFOLD_NETWORK_H

/* NOLINTBEGIN(modernize-*): this header is C. */
#include "tilefold/tilefold.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { TILEFOLD_MAX_NODES = 100000, TILEFOLD_MAX_INPUTS = 256, TILEFOLD_MAX_OUTPUTS = 256 };

typedef struct tilefold_network tilefold_network;

/* Stands for the result of one node. It is never 0. */
typedef int64_t tilefold_value;

/* A plain number, or a value from tilefold_network_extent or tilefold_network_arithmetic, which is
 * worked out for each call. Values lie from 2^62 to 2^62 + 2^60, so no number may. */
typedef int64_t tilefold_size;

TILEFOLD_API tilefold_status tilefold_network_create(tilefold_network** network);

/* NULL is allowed. */
TILEFOLD_API void tilefold_network_destroy(tilefold_network* network);

/* Labels the nodes that are added from now on, for errors and steps. NULL or "" ends that. */
TILEFOLD_API tilefold_status tilefold_network_label(tilefold_network* network, const char* label);

/* Gives a value's rank and type. Either pointer may be NULL. */
TILEFOLD_API tilefold_status tilefold_network_value(const tilefold_network* network,
                                                    tilefold_value value, int32_t* rank,
                                                    int32_t* type);

/* ---- The graph's ends ---- */

/* Calls take their inputs and their outputs in the order in which these two added them. */
TILEFOLD_API tilefold_status tilefold_network_input(tilefold_network* network, int32_t rank,
                                                    int32_t type, tilefold_value* result);
TILEFOLD_API tilefold_status tilefold_network_output(tilefold_network* network,
                                                     tilefold_value value);

TILEFOLD_API tilefold_status tilefold_network_constant(tilefold_network* network,
                                                       const tilefold_tensor* tensor,
                                                       tilefold_value* result);

/* ---- Arithmetic ----
 *
 * These compute in f32. Unless one says otherwise, its tensors are f32, bf16 or f16, and its result
 * has its input's type. A result that is fused into the next node is not rounded to that type. An
 * axis counts from the end if it is negative. */

/* As tilefold_conv_create. `bias`, `options` and the quantizations may be NULL. Post-ops must have
 * constant operands, and cannot be sums. s8 weights take a u8 or s8 input, and give f32, which
 * tilefold_network_convert may quantize again. */
TILEFOLD_API tilefold_status tilefold_network_conv(tilefold_network* network, tilefold_value input,
                                                   const tilefold_tensor* weights,
                                                   const tilefold_tensor* bias,
                                                   const tilefold_conv_options* options,
                                                   const tilefold_quantization* input_quantization,
                                                   const tilefold_quantization* weight_quantization,
                                                   tilefold_value* result);

/* Takes (..., I) to (..., O), with weights of shape (O, I). `bias` may be NULL. */
TILEFOLD_API tilefold_status tilefold_network_linear(tilefold_network* network,
                                                     tilefold_value input,
                                                     const tilefold_tensor* weights,
                                                     const tilefold_tensor* bias,
                                                     tilefold_value* result);

/* Takes (..., M, K) and (..., K, N) to (..., M, N). The leading axes are broadcast. */
TILEFOLD_API tilefold_status tilefold_network_matmul(tilefold_network* network, tilefold_value left,
                                                     tilefold_value right, tilefold_value* result);

/* The input may have any type. */
TILEFOLD_API tilefold_status tilefold_network_pool(tilefold_network* network, tilefold_value input,
                                                   const tilefold_pool_options* options,
                                                   tilefold_value* result);

TILEFOLD_API tilefold_status tilefold_network_lrn(tilefold_network* network, tilefold_value input,
                                                  const tilefold_lrn_options* options,
                                                  tilefold_value* result);

TILEFOLD_API tilefold_status tilefold_network_softmax(tilefold_network* network,
                                                      tilefold_value input, int32_t axis,
                                                      tilefold_value* result);

/* Applies any post-op but a sum to each element. `operand` is its y, or 0 if it takes none or has a
 * constant one. The input and such a value are broadcast together by NumPy's rule. */
TILEFOLD_API tilefold_status tilefold_network_apply(tilefold_network* network, tilefold_value input,
                                                    const tilefold_post_op* post_op,
                                                    tilefold_value operand, tilefold_value* result);

/* As tilefold_reorder, from any type to any. The quantizations may be NULL. */
TILEFOLD_API tilefold_status tilefold_network_convert(
    tilefold_network* network, tilefold_value input, int32_t type,
    const tilefold_quantization* input_quantization,
    const tilefold_quantization* output_quantization, int32_t axis, tilefold_value* result);

/* What the mean and the variance of a norm are taken over. */
enum {
  TILEFOLD_NORM_BATCH = 0,    /* Nothing: `mean` and `variance` give them for each channel. */
  TILEFOLD_NORM_INSTANCE = 1, /* The pixels of one channel of one sample. */
  TILEFOLD_NORM_GROUP = 2,    /* Those of all the channels in one of `groups`. */
  TILEFOLD_NORM_LAYER = 3,    /* `axis_count` neighbouring axes, from `axis` on. */
  TILEFOLD_NORM_RMS = 4       /* Likewise, but the mean is taken to be 0. */
};

/* output = (input - mean) / sqrt(variance + epsilon) * scale + shift
 *
 * The scale and the shift may be NULL. They have the shape of the axes of a layer or RMS norm, and
 * otherwise a value for each channel. */
typedef struct tilefold_norm_options {
  size_t size;
  const tilefold_tensor* scale;
  const tilefold_tensor* shift;
  const tilefold_tensor* mean;
  const tilefold_tensor* variance;
  int64_t groups;
  int32_t axis;
  int32_t axis_count;
  int32_t kind;
  float epsilon;
} tilefold_norm_options;

static inline tilefold_norm_options tilefold_norm_options_init(int32_t kind) {
  const tilefold_norm_options options = {
      sizeof(tilefold_norm_options), NULL, NULL, NULL, NULL, 1, -1, 1, kind, 1e-5F};
  return options;
}

TILEFOLD_API tilefold_status tilefold_network_norm(tilefold_network* network, tilefold_value input,
                                                   const tilefold_norm_options* options,
                                                   tilefold_value* result);

enum { TILEFOLD_REDUCE_SUM = 0, TILEFOLD_REDUCE_MEAN = 1 };

/* The axes stay, with an extent of 1, if `keeps_axes` is 1. */
TILEFOLD_API tilefold_status tilefold_network_reduce(tilefold_network* network,
                                                     tilefold_value input, int32_t kind,
                                                     const int64_t* axes, size_t axis_count,
                                                     int32_t keeps_axes, tilefold_value* result);

/* The last three are ONNX's other ways to round to the nearest input, and need its coordinates. */
enum {
  TILEFOLD_RESIZE_LINEAR = 0,
  TILEFOLD_RESIZE_NEAREST = 1, /* It rounds down. */
  TILEFOLD_RESIZE_NEAREST_CEIL = 2,
  TILEFOLD_RESIZE_NEAREST_HALF_DOWN = 3,
  TILEFOLD_RESIZE_NEAREST_HALF_UP = 4
};

/* Where an output lies in the input. PyTorch and ONNX round differently, so each has its own. */
enum {
  TILEFOLD_COORDINATES_PYTORCH = 0,         /* As `interpolate` by default. */
  TILEFOLD_COORDINATES_PYTORCH_EXACT = 1,   /* "nearest-exact" */
  TILEFOLD_COORDINATES_PYTORCH_CORNERS = 2, /* Linear, with align_corners. */

  /* These are the values of coordinate_transformation_mode in ONNX's Resize. */
  TILEFOLD_COORDINATES_HALF_PIXEL = 3,
  TILEFOLD_COORDINATES_HALF_PIXEL_SYMMETRIC = 4,
  TILEFOLD_COORDINATES_PYTORCH_HALF_PIXEL = 5,
  TILEFOLD_COORDINATES_TF_HALF_PIXEL_FOR_NN = 6,
  TILEFOLD_COORDINATES_ALIGN_CORNERS = 7,
  TILEFOLD_COORDINATES_ASYMMETRIC = 8
};

/* Each spatial axis gets floor(its extent * scale) outputs, or `sizes` of them if its scale is 0.
 * With ONNX's coordinates, the product is first rounded to f32. */
typedef struct tilefold_resize_options {
  size_t size;
  double scales[TILEFOLD_MAX_SPATIAL_RANK];
  tilefold_size sizes[TILEFOLD_MAX_SPATIAL_RANK];
  int32_t mode;
  int32_t coordinates;
} tilefold_resize_options;

/* Every axis gets this scale. */
static inline tilefold_resize_options tilefold_resize_options_init(int32_t mode, double scale) {
  const tilefold_resize_options options = {sizeof(tilefold_resize_options),
                                           {scale, scale, scale},
                                           {0, 0, 0},
                                           mode,
                                           TILEFOLD_COORDINATES_PYTORCH};
  return options;
}

TILEFOLD_API tilefold_status tilefold_network_resize(tilefold_network* network,
                                                     tilefold_value input,
                                                     const tilefold_resize_options* options,
                                                     tilefold_value* result);

/* ---- Rearranging ----
 *
 * These take any type and keep every bit. Most of the time they cost nothing. */

TILEFOLD_API tilefold_status tilefold_network_concat(tilefold_network* network,
                                                     const tilefold_value* inputs, size_t count,
                                                     int32_t axis, tilefold_value* result);

/* As Python's start:stop:step, in which a negative place counts from the end and any is cut to fit.
 * INT64_MAX and INT64_MIN thus lie past either end. A split is one slice for each part. */
TILEFOLD_API tilefold_status tilefold_network_slice(tilefold_network* network, tilefold_value input,
                                                    int32_t axis, tilefold_size start,
                                                    tilefold_size stop, int64_t step,
                                                    tilefold_value* result);

enum {
  TILEFOLD_PAD_ZERO = 0,
  TILEFOLD_PAD_REFLECT = 1, /* The edge is not repeated, so the padding must be under the extent. */
  TILEFOLD_PAD_REPLICATE = 2
};

/* `before` and `after` have an entry for each of the last `count` axes. A negative one crops,
 * before anything is reflected. */
TILEFOLD_API tilefold_status tilefold_network_pad(tilefold_network* network, tilefold_value input,
                                                  int32_t mode, const tilefold_size* before,
                                                  const tilefold_size* after, size_t count,
                                                  tilefold_value* result);

/* The order of a pixel shuffle's input channels, for output channel c and place (i, j). */
enum {
  TILEFOLD_SHUFFLE_CHANNELS_FIRST = 0, /* (c, i, j), as in PyTorch and ONNX's "CRD". */
  TILEFOLD_SHUFFLE_CHANNELS_LAST = 1   /* (i, j, c), as in "DCR". */
};

/* Makes each spatial axis `factor` times as long, from the channels. A pixel becomes 4096 at most.
 */
TILEFOLD_API tilefold_status tilefold_network_pixel_shuffle(tilefold_network* network,
                                                            tilefold_value input, int64_t factor,
                                                            int32_t order, tilefold_value* result);

/* Keeps the elements in row-major order. One entry of `shape` may be -1, for whatever fits. */
TILEFOLD_API tilefold_status tilefold_network_reshape(tilefold_network* network,
                                                      tilefold_value input,
                                                      const tilefold_size* shape, size_t rank,
                                                      tilefold_value* result);

/* Axis i of the result is axes[i] of the input. */
TILEFOLD_API tilefold_status tilefold_network_transpose(tilefold_network* network,
                                                        tilefold_value input, const int64_t* axes,
                                                        size_t rank, tilefold_value* result);

/* ---- Sizes ---- */

TILEFOLD_API tilefold_status tilefold_network_extent(tilefold_network* network,
                                                     tilefold_value input, int32_t axis,
                                                     tilefold_size* result);

/* Division rounds down, and the remainder has the divisor's sign, as in Python. */
enum {
  TILEFOLD_SIZE_ADD = 0,
  TILEFOLD_SIZE_SUB = 1,
  TILEFOLD_SIZE_MUL = 2,
  TILEFOLD_SIZE_DIV = 3,
  TILEFOLD_SIZE_MOD = 4,
  TILEFOLD_SIZE_MIN = 5,
  TILEFOLD_SIZE_MAX = 6
};

TILEFOLD_API tilefold_status tilefold_network_arithmetic(tilefold_network* network, int32_t kind,
                                                         tilefold_size left, tilefold_size right,
                                                         tilefold_size* result);

/* ---- Calls ----
 *
 * A tensor has its value's rank and type, in any layout. An output must not overlap any other
 * tensor. `call` may be NULL, and may bring scratch and an executor, but nothing else. */

/* Fills in each output as a dense channels-first tensor without data. Of the inputs, only the
 * shapes and the types are used. It checks every node's shapes, and does not fix the graph. */
TILEFOLD_API tilefold_status tilefold_network_output_shapes(const tilefold_network* network,
                                                            const tilefold_tensor* inputs,
                                                            size_t input_count,
                                                            tilefold_tensor* outputs,
                                                            size_t output_count);

TILEFOLD_API tilefold_status tilefold_network_run(const tilefold_network* network,
                                                  const tilefold_tensor* inputs, size_t input_count,
                                                  const tilefold_tensor* outputs,
                                                  size_t output_count, const tilefold_call* call);

/* As tilefold_conv_prepare. */
TILEFOLD_API tilefold_status tilefold_network_prepare(
    const tilefold_network* network, const tilefold_tensor* inputs, size_t input_count,
    const tilefold_tensor* outputs, size_t output_count, const tilefold_call* call);

/* Gives the bytes of scratch for a run on these shapes. They include the values between steps. */
TILEFOLD_API tilefold_status tilefold_network_scratch_bytes(
    const tilefold_network* network, const tilefold_tensor* inputs, size_t input_count,
    const tilefold_tensor* outputs, size_t output_count, const tilefold_call* call, size_t* bytes);

/* One pass over memory, and the nodes that are fused into it. The texts are for people to read. */
typedef struct tilefold_step {
  size_t size;
  const char* label;      /* That of its main node. */
  const char* operations; /* Such as "conv + batch_norm + relu". */
  const char* plan;       /* Such as "winograd F(4,3) fused". */
  const tilefold_value* nodes;
  size_t node_count;
  double seconds;
} tilefold_step;

/* Calls visit(context, step) for each step of such a run, in order. The step lives until that
 * returns. If `is_timed` is 1, it first runs the network once, and times each step. Otherwise the
 * data pointers are not used. */
TILEFOLD_API tilefold_status tilefold_network_steps(
    const tilefold_network* network, const tilefold_tensor* inputs, size_t input_count,
    const tilefold_tensor* outputs, size_t output_count, const tilefold_call* call,
    int32_t is_timed, void (*visit)(void* context, const tilefold_step* step), void* context);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
