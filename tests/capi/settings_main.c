/* The C interface's modes, transformer ops and devices, from C11. */

#include <stdio.h>
#include <string.h>

#include "oneapi/dnnl/dnnl.h"
#include "primcache/c_api.h"

/* The compiles for 20 lengths, or -1 if anything is refused or wrong. */
static int CompilesWith(const char* shapes) {
  const primcache_options options = {.struct_size = sizeof(options),
                                     .shapes = shapes};
  primcache_context* context = NULL;
  int right = primcache_context_create(&options, &context) == PRIMCACHE_OK;
  for (int64_t length = 2; right && length < 22; ++length) {
    float values[21];
    float sums[21];
    for (int i = 0; i < length; ++i) values[i] = (float)i;
    const DLTensor x = {values,  {kDLCPU, 0}, 1, {kDLFloat, 32, 1},
                        &length, NULL,        0};
    DLTensor y = x;
    y.data = sums;
    right = primcache_binary(context, "binary_add", &x, &x, &y, NULL) ==
                PRIMCACHE_OK &&
            sums[length - 1] == (float)(2 * (length - 1));
  }
  primcache_stats stats = {.struct_size = sizeof(stats)};
  right = right && primcache_get_stats(context, &stats) == PRIMCACHE_OK;
  primcache_context_destroy(context);
  return right ? (int)stats.compiles : -1;
}

static DLTensor Of(void* data, uint8_t code, int32_t rank, int64_t* shape) {
  const DLDataType type = {code, code == kDLFloat ? 32 : 8, 1};
  return (DLTensor){data, {kDLCPU, 0}, rank, type, shape, NULL, 0};
}

static void CountRelease(void* count) { ++*(int*)count; }

/* Attention, and then dynamic int8 on weights that are handed over. */
static int TransformerOpsAreRight(void) {
  const primcache_options options = {.struct_size = sizeof(options),
                                     .packed_file = "c_0_3.packed"};
  int64_t shape[] = {2, 2};
  float values[] = {2, 2, 4, 4};
  uint8_t seen[] = {1, 1, 1, 1};
  int8_t bytes[4];
  float scales[2];
  float results[4];
  const float scale = 0;
  const DLTensor x = Of(values, kDLFloat, 2, shape);
  const DLTensor y = Of(results, kDLFloat, 2, shape);
  const DLTensor mask = Of(seen, /* kDLBool */ 6, 2, shape);
  const DLTensor rounded = Of(bytes, kDLInt, 2, shape);
  const DLTensor factors = Of(scales, kDLFloat, 1, shape);
  const primcache_attributes attributes = {.struct_size = sizeof(attributes),
                                           .weights_scale = &factors,
                                           .dynamic_int8 = 1};
  primcache_context* context = NULL;
  primcache_weights* weights = NULL;
  int releases = 0;
  const int right =
      !primcache_context_create(&options, &context) &&
      !primcache_attention(context, &x, &x, &x, &y, &mask, 1, &scale) &&
      results[0] == 2 && results[3] == 3 &&
      !primcache_quantize_weights(&x, 0, &rounded, &factors) &&
      !primcache_weights_hand_over(&rounded, CountRelease, &releases,
                                   &weights) &&
      !primcache_inner_product(context, &x, (primcache_operand){NULL, weights},
                               &y, &attributes) &&
      results[3] > 31.99 && results[3] < 32.01 &&
      !primcache_save_packed_weights(context);
  primcache_weights_destroy(weights);
  primcache_context_destroy(context);
  return remove(options.packed_file) == 0 && right && releases == 1;
}

static int Says(primcache_status status, const char* phrase) {
  return status != PRIMCACHE_OK && strstr(primcache_last_error(), phrase);
}

/* Copies to the device, applies a ReLU in the stream's scope, and copies back.
 */
static int RunsOn(const primcache_device* device, primcache_stream* stream) {
  const primcache_options options = {.struct_size = sizeof(options),
                                     .device_handle = device};
  primcache_device_info info = {.struct_size = sizeof(info)};
  int64_t shape[] = {2};
  float values[] = {-1, 2};
  const DLTensor host = Of(values, kDLFloat, 1, shape);
  primcache_context* context = NULL;
  DLManagedTensor* there = NULL;
  if (primcache_context_create(&options, &context) ||
      primcache_device_get_info(device, &info) ||
      primcache_device_allocate(device, &host, &there))
    return 0;
  const DLTensor* x = &there->dl_tensor;
  DLTensor elsewhere = *x;
  ++elsewhere.device.device_id;
  const int right =
      x->device.device_type == info.dlpack.device_type && x->shape != shape &&
      x->shape[0] == 2 && !primcache_stream_begin_scope(stream) &&
      !primcache_stream_copy_to_device(stream, &host, x) &&
      !primcache_eltwise(context, "eltwise_relu", x, x, 0, 0, NULL) &&
      Says(primcache_reorder(context, x, &elsewhere, NULL),
           "dst is not on the stream's device") &&
      !primcache_stream_copy_to_host(stream, x, &host) &&
      !primcache_stream_wait(stream) && values[0] == 0 && values[1] == 2 &&
      !primcache_stream_end_scope() &&
      Says(primcache_stream_end_scope(), "no stream scope") &&
      Says(primcache_reorder(context, &elsewhere, x, NULL), "device_id 1") &&
      Says(primcache_stream_copy_to_host(stream, &elsewhere, &host),
           "device_id 1") &&
      !primcache_device_synchronize(device);
  there->deleter(there);
  primcache_context_destroy(context);
  return right;
}

static int DevicesAreRight(void) {
  primcache_device* device = NULL;
  primcache_stream* stream = NULL;
  int right = Says(primcache_device_select("gpu", &device), "xpu:N") &&
              !primcache_device_select("auto", &device) &&
              !primcache_stream_create(device, &stream) &&
              RunsOn(device, stream);
  primcache_stream_destroy(stream);
  primcache_device_destroy(device);

  dnnl_engine_t engine = NULL;
  dnnl_stream_t native = NULL;
  if (!right || dnnl_engine_create(&engine, dnnl_cpu, 0) ||
      dnnl_stream_create(&native, engine, dnnl_stream_in_order))
    return 0;
  right = Says(primcache_device_adopt(NULL, &device), "empty") &&
          Says(primcache_stream_adopt(NULL, &stream), "empty") &&
          !primcache_device_adopt(engine, &device) &&
          !primcache_stream_adopt(native, &stream) && RunsOn(device, stream);
  primcache_stream_destroy(stream);
  primcache_device_destroy(device);
  dnnl_stream_destroy(native);
  dnnl_engine_destroy(engine);
  return right;
}

int main(void) {
  if (!DevicesAreRight()) {
    printf("a device is wrong; %s\n", primcache_last_error());
    return 1;
  }
  if (!TransformerOpsAreRight()) {
    printf("a transformer's op is wrong; %s\n", primcache_last_error());
    return 1;
  }
  const int exact = CompilesWith("exact");
  const int shared = CompilesWith("shared");
  const int adaptive = CompilesWith("adaptive");
  const int refused = CompilesWith("round") == -1 &&
                      strstr(primcache_last_error(), "round") != NULL;
  if (exact == 20 && shared == 0 && adaptive == 0 && refused) return 0;
  printf("%d, %d and %d compiles; %s\n", exact, shared, adaptive,
         primcache_last_error());
  return 1;
}
