/* The C interface, in libprimcache_c. A program built for 0.4 or later runs on
 * every later library of the same soname. A change to a function, to a struct
 * or to the meaning of an argument changes the soname.
 *
 * Every function is thread-safe, except that you must not destroy a handle that
 * is in use. Structs with a `struct_size` field can grow in later versions: set
 * that field to the struct's sizeof, and set the fields that you do not need to
 * zero. Each section below names the C++ header that has the details. */

#ifndef PRIMCACHE_C_API_H_
#define PRIMCACHE_C_API_H_

// NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size):
// this is C.
#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#include "primcache/version.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum primcache_status {
  PRIMCACHE_OK = 0,
  PRIMCACHE_INVALID_ARGUMENT = 1,
  PRIMCACHE_UNIMPLEMENTED = 2,
  PRIMCACHE_RESOURCE_EXHAUSTED = 3,
  PRIMCACHE_NOT_FOUND = 4,
  PRIMCACHE_FAILED_PRECONDITION = 5,
  PRIMCACHE_FAILED = 6
} primcache_status;

/* The error message of the calling thread's last failed call. The string is
 * valid until another call fails on this thread. */
const char* primcache_last_error(void);
/* The library's version, such as "0.5.0". */
const char* primcache_version(void);

/* Devices, their memory and their streams: device.h. In a DLTensor, the CPU is
 * {kDLCPU, 0} and "xpu:N" is {kDLOneAPI, N}. Destroying a null handle does
 * nothing. Whatever was made from a handle outlives it. */

typedef struct primcache_device primcache_device;
typedef struct primcache_stream primcache_stream;
/* What oneDNN's dnnl_engine_t and dnnl_stream_t point to. */
struct dnnl_engine;
struct dnnl_stream;

/* `name` is "cpu", "xpu", "xpu:N" or "auto". */
primcache_status primcache_device_select(const char* name,
                                         primcache_device** device);
/* Wraps your own engine. Keep that alive until you have destroyed everything
 * that uses it. The number of an adopted GPU is not known, so it is given as
 * -1, and any device_id is accepted for it. */
primcache_status primcache_device_adopt(struct dnnl_engine* engine,
                                        primcache_device** device);
void primcache_device_destroy(primcache_device* device);

/* The strings are valid while the device's handle is. */
typedef struct primcache_device_info {
  size_t struct_size;
  DLDevice dlpack;
  const char* name;
  const char* description;
  const char* fallback_cause;
  int64_t asynchronous;
} primcache_device_info;

primcache_status primcache_device_get_info(const primcache_device* device,
                                           primcache_device_info* info);
/* Allocates a tensor with the type, shape and strides of `like`. Free it by
 * calling its `deleter`, once the work that uses it is done. */
primcache_status primcache_device_allocate(const primcache_device* device,
                                           const DLTensor* like,
                                           DLManagedTensor** tensor);
primcache_status primcache_device_synchronize(const primcache_device* device);

primcache_status primcache_stream_create(const primcache_device* device,
                                         primcache_stream** stream);
/* Wraps your own in-order stream. Keep that alive as you would an engine. */
primcache_status primcache_stream_adopt(struct dnnl_stream* native,
                                        primcache_stream** stream);
void primcache_stream_destroy(primcache_stream* stream);
/* A copy is queued, so keep both tensors until you have waited. */
primcache_status primcache_stream_copy_to_device(primcache_stream* stream,
                                                 const DLTensor* host,
                                                 const DLTensor* to);
primcache_status primcache_stream_copy_to_host(primcache_stream* stream,
                                               const DLTensor* from,
                                               const DLTensor* host);
primcache_status primcache_stream_wait(primcache_stream* stream);
/* Between these two, the calling thread's ops go to `stream` and its device,
 * and may be unfinished when their calls return. Scopes nest. */
primcache_status primcache_stream_begin_scope(primcache_stream* stream);
primcache_status primcache_stream_end_scope(void);

/* Contexts: context.h. */

typedef struct primcache_context primcache_context;

#define PRIMCACHE_UNLIMITED SIZE_MAX
#define PRIMCACHE_ON 1
#define PRIMCACHE_OFF (-1)

/* A field that is zero takes the value of its PRIMCACHE_* environment variable
 * or, if that is unset, its default. So to turn caching off, call
 * primcache_set_capacity() with 0. */
typedef struct primcache_options {
  size_t struct_size;
  size_t capacity;
  size_t budget_bytes;
  size_t weight_budget_bytes;
  int32_t take_over_onednn_cache; /* PRIMCACHE_ON or PRIMCACHE_OFF. */
  int32_t compile_in_background;
  const char* device;
  const char* manifest;
  const char* stats_file;
  const char* metrics_file;
  const char* shapes; /* "exact", "shared" or "adaptive". */
  const char* packed_file;
  /* In place of `device`, which is a name. */
  const primcache_device* device_handle;
  const char* math; /* Such as "bf16". */
} primcache_options;

/* `options` may be null. Destroying a null context does nothing. */
primcache_status primcache_context_create(const primcache_options* options,
                                          primcache_context** context);
void primcache_context_destroy(primcache_context* context);

primcache_status primcache_set_capacity(primcache_context* context,
                                        size_t primitives);
primcache_status primcache_set_budget(primcache_context* context, size_t bytes);
primcache_status primcache_clear(primcache_context* context);
/* Frees the scratchpads, and evicts until at most `keep_bytes` remain.
 * PRIMCACHE_UNLIMITED evicts nothing, and 0 evicts everything. */
primcache_status primcache_trim(primcache_context* context, size_t keep_bytes);

/* Sessions: session.h. The session, the input shape and the shape capacity are
 * settings of the calling thread. */

#define PRIMCACHE_DEFAULT_SESSION 0
#define PRIMCACHE_CLEARING_SESSION (-1)

void primcache_set_session(int64_t session);
int64_t primcache_get_session(void);
primcache_status primcache_set_input_shape(const char* shape,
                                           size_t shape_capacity);
primcache_status primcache_set_session_budget(primcache_context* context,
                                              int64_t session, size_t bytes);
primcache_status primcache_drop_session(primcache_context* context,
                                        int64_t session);

/* Registered weights: weights.h. The values are not copied. If `release` is not
 * null, primcache calls release(owner) once, on any thread, when it no longer
 * needs the values. If creating or updating fails, it calls release(owner)
 * immediately. */

typedef struct primcache_weights primcache_weights;

primcache_status primcache_weights_create(const DLTensor* values,
                                          void (*release)(void*), void* owner,
                                          primcache_weights** weights);
/* The same, but release(owner) is called once the values have been packed. */
primcache_status primcache_weights_hand_over(const DLTensor* values,
                                             void (*release)(void*),
                                             void* owner,
                                             primcache_weights** weights);
primcache_status primcache_weights_update(primcache_weights* weights,
                                          const DLTensor* values,
                                          void (*release)(void*), void* owner);
void primcache_weights_destroy(primcache_weights* weights);
/* Adds to the context's `packed_file`, unless that is up to date. */
primcache_status primcache_save_packed_weights(primcache_context* context);
/* Makes the s8 `values` and f32 `scales` for `dynamic_int8`; see ops.h. */
primcache_status primcache_quantize_weights(const DLTensor* weights,
                                            int output_dim,
                                            const DLTensor* values,
                                            const DLTensor* scales);

/* Ops: ops.h. Each tensor must be on the op's device, which is that of the
 * thread's stream scope or else the context's. It may have any
 * strides that are not negative. DLPack does not give a buffer's size, so
 * primcache cannot check it. docs/ops.md lists the algorithm names, such as
 * "eltwise_relu". */

/* An op's weights. Set either `tensor` or `weights`, and leave the other
 * null. */
typedef struct primcache_operand {
  const DLTensor* tensor;
  const primcache_weights* weights;
} primcache_operand;

/* In an array of post-ops, each element starts `struct_size` bytes after the
 * previous one. */
typedef struct primcache_post_op {
  size_t struct_size;
  const char* algorithm;
  /* If both are zero, they take the algorithm's defaults. */
  float alpha;
  float beta;
  /* The second operand of a binary post-op. */
  const DLTensor* operand;
} primcache_post_op;

/* Sets alpha and beta to the defaults for the post-op's algorithm, so that you
 * can change one of them. */
primcache_status primcache_post_op_set_usual(primcache_post_op* post_op);

typedef struct primcache_sizes {
  const int64_t* values;
  size_t count;
} primcache_sizes;

/* The optional arguments of all ops. An op returns an error if you set a field
 * that does not apply to it. */
typedef struct primcache_attributes {
  size_t struct_size;
  const DLTensor* bias;
  const primcache_post_op* post_ops;
  size_t post_op_count;
  const char* math;
  /* Convolutions and pooling. */
  primcache_sizes strides;
  primcache_sizes dilations;
  primcache_sizes pad_begin;
  primcache_sizes pad_end;
  int64_t groups;
  /* Normalizations. */
  const DLTensor* scale;
  const DLTensor* shift;
  const DLTensor* mean;
  const DLTensor* variance;
  /* Quantization. `second_src_scale` is for the second source of a binary
   * op. */
  const DLTensor* src_scale;
  const DLTensor* second_src_scale;
  const DLTensor* weights_scale;
  const DLTensor* dst_scale;
  const DLTensor* src_zero_point;
  const DLTensor* weights_zero_point;
  const DLTensor* dst_zero_point;
  /* Recurrent ops. */
  const char* direction;
  const char* activation;
  const DLTensor* src_state;
  const DLTensor* src_cell;
  const DLTensor* dst_state;
  const DLTensor* dst_cell;
  const DLTensor* peephole;
  const DLTensor* projection;
  /* Matmul, inner product and 1x1 convolution. Any value but 0 is on. */
  int64_t dynamic_int8;
} primcache_attributes;

/* In every op, `attributes` may be null. */
primcache_status primcache_matmul(primcache_context* context,
                                  const DLTensor* src,
                                  primcache_operand weights,
                                  const DLTensor* dst,
                                  const primcache_attributes* attributes);
primcache_status primcache_inner_product(
    primcache_context* context, const DLTensor* src, primcache_operand weights,
    const DLTensor* dst, const primcache_attributes* attributes);
primcache_status primcache_convolution(primcache_context* context,
                                       const DLTensor* src,
                                       primcache_operand weights,
                                       const DLTensor* dst,
                                       const primcache_attributes* attributes);
primcache_status primcache_deconvolution(
    primcache_context* context, const DLTensor* src, primcache_operand weights,
    const DLTensor* dst, const primcache_attributes* attributes);
primcache_status primcache_pooling(primcache_context* context,
                                   const char* algorithm, const DLTensor* src,
                                   const DLTensor* dst, primcache_sizes kernel,
                                   const primcache_attributes* attributes);
/* If alpha and beta are both zero, they take the algorithm's defaults. */
primcache_status primcache_eltwise(primcache_context* context,
                                   const char* algorithm, const DLTensor* src,
                                   const DLTensor* dst, float alpha, float beta,
                                   const primcache_attributes* attributes);
primcache_status primcache_softmax(primcache_context* context,
                                   const DLTensor* src, const DLTensor* dst,
                                   int64_t axis, int log,
                                   const primcache_attributes* attributes);
primcache_status primcache_reorder(primcache_context* context,
                                   const DLTensor* src, const DLTensor* dst,
                                   const primcache_attributes* attributes);
primcache_status primcache_batch_normalization(
    primcache_context* context, const DLTensor* src, const DLTensor* dst,
    float epsilon, const primcache_attributes* attributes);
primcache_status primcache_layer_normalization(
    primcache_context* context, const DLTensor* src, const DLTensor* dst,
    float epsilon, int rms, const primcache_attributes* attributes);
primcache_status primcache_group_normalization(
    primcache_context* context, const DLTensor* src, const DLTensor* dst,
    float epsilon, const primcache_attributes* attributes);
primcache_status primcache_binary(primcache_context* context,
                                  const char* algorithm, const DLTensor* first,
                                  const DLTensor* second, const DLTensor* dst,
                                  const primcache_attributes* attributes);
/* `scales` is null, or has one value for each source. */
primcache_status primcache_sum(primcache_context* context,
                               const DLTensor* sources, size_t count,
                               const DLTensor* dst, const float* scales);
primcache_status primcache_concat(primcache_context* context,
                                  const DLTensor* sources, size_t count,
                                  const DLTensor* dst, int64_t axis);
primcache_status primcache_reduction(primcache_context* context,
                                     const char* algorithm, const DLTensor* src,
                                     const DLTensor* dst, float p,
                                     float epsilon,
                                     const primcache_attributes* attributes);
primcache_status primcache_resampling(primcache_context* context,
                                      const char* algorithm,
                                      const DLTensor* src, const DLTensor* dst,
                                      const primcache_attributes* attributes);
primcache_status primcache_prelu(primcache_context* context,
                                 const DLTensor* src, const DLTensor* slope,
                                 const DLTensor* dst);
primcache_status primcache_lrn(primcache_context* context,
                               const char* algorithm, const DLTensor* src,
                               const DLTensor* dst, int64_t size, float alpha,
                               float beta, float k);
primcache_status primcache_shuffle(primcache_context* context,
                                   const DLTensor* src, const DLTensor* dst,
                                   int64_t groups, int64_t axis);
primcache_status primcache_rnn(primcache_context* context, const char* cell,
                               const DLTensor* src, primcache_operand weights,
                               primcache_operand state_weights,
                               const DLTensor* dst,
                               const primcache_attributes* attributes);
/* `mask` may be null, and may be of DLPack's bool type. A null `scale` stands
 * for 1 / sqrt(depth). */
primcache_status primcache_attention(primcache_context* context,
                                     const DLTensor* query, const DLTensor* key,
                                     const DLTensor* value, const DLTensor* dst,
                                     const DLTensor* mask, int causal,
                                     const float* scale);
/* For sequences that are packed end to end. `lengths` is a list of int32. */
primcache_status primcache_packed_attention(
    primcache_context* context, const DLTensor* query, const DLTensor* key,
    const DLTensor* value, const DLTensor* dst, const DLTensor* lengths,
    const DLTensor* mask, int causal, const float* scale);

/* Statistics: stats.h. For the figures that this struct lacks, save a
 * snapshot. */

typedef struct primcache_stats {
  size_t struct_size;
  uint64_t hits;
  uint64_t misses;
  uint64_t compiles;
  uint64_t evictions;
  uint64_t compile_nanoseconds;
  uint64_t compiles_ahead;
  uint64_t primitives;
  uint64_t entries;
  uint64_t bytes;
  uint64_t weight_packs;
  uint64_t weight_bytes;
} primcache_stats;

primcache_status primcache_get_stats(primcache_context* context,
                                     primcache_stats* stats);
primcache_status primcache_save_snapshot(primcache_context* context,
                                         const char* path);
primcache_status primcache_save_metrics(primcache_context* context,
                                        const char* path);

/* The profiler: profiler.h. primcache_profiler_stop() saves the trace, unless
 * `path` is null. If saving fails, call it again with another path to save the
 * same trace. */

primcache_status primcache_profiler_start(int collecting);
primcache_status primcache_profiler_toggle(int collecting);
primcache_status primcache_profiler_stop(const char* path);

/* Manifests: warm_up.h. primcache_warm_up() blocks until the manifest's ops are
 * compiled and `weights` are packed; `progress` may be null. To warm up in the
 * background instead, set `manifest` in primcache_options. */

typedef struct primcache_warm_progress {
  size_t struct_size;
  uint64_t total;
  uint64_t compiled;
  uint64_t already_cached;
  uint64_t failed;
  uint64_t no_room;
} primcache_warm_progress;

primcache_status primcache_save_manifest(primcache_context* context,
                                         const char* path);
primcache_status primcache_warm_up(primcache_context* context, const char* path,
                                   const primcache_weights* const* weights,
                                   size_t weights_count,
                                   primcache_warm_progress* progress);
primcache_status primcache_await_background_work(primcache_context* context);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size)

#endif /* PRIMCACHE_C_API_H_ */
