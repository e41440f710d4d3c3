/* A program written against what 0.3 added to the C interface. Later releases
 * must build and pass it unchanged. */

#include <stdio.h>
#include <string.h>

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

int main(void) {
  if (!TransformerOpsAreRight()) {
    printf("a transformer's op is wrong; %s\n", primcache_last_error());
    return 1;
  }
  const int exact = CompilesWith("exact");
  const int shared = CompilesWith("shared");
  const int adaptive = CompilesWith("adaptive");
  const int refused = CompilesWith("round") == -1 &&
                      strstr(primcache_last_error(), "round") != NULL;
  if (exact == 20 && shared > 0 && shared < 5 && adaptive == shared && refused)
    return 0;
  printf("%d, %d and %d compiles; %s\n", exact, shared, adaptive,
         primcache_last_error());
  return 1;
}
