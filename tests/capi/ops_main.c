/* The C interface, from C11. Expected values follow from each op's formula. */

#include "primcache/c_api.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) Check(condition, __LINE__, #condition)
#define OK(call) CHECK((call) == PRIMCACHE_OK)
#define REFUSED(call, phrase)     \
  CHECK((call) != PRIMCACHE_OK && \
        strstr(primcache_last_error(), phrase) != NULL)
#define COUNT(type, ...) (sizeof((type[]){__VA_ARGS__}) / sizeof(type))
#define F32(data, ...)                      \
  (&(DLTensor){data,                        \
               {kDLCPU, 0},                 \
               COUNT(int64_t, __VA_ARGS__), \
               {kDLFloat, 32, 1},           \
               (int64_t[]){__VA_ARGS__},    \
               NULL,                        \
               0})
#define GIVES(call, ...)          \
  CHECK((call) == PRIMCACHE_OK && \
        Near(out, (float[]){__VA_ARGS__}, COUNT(float, __VA_ARGS__)))
#define WITH(...)                                                       \
  (&(primcache_attributes){.struct_size = sizeof(primcache_attributes), \
                           __VA_ARGS__})
#define PLAIN(values) ((primcache_operand){.tensor = (values)})

static int failures = 0;
static float in[] = {1, -2, 3, 4};
static float two[] = {2, 10};
static float out[8];

static void Check(int holds, int line, const char* text) {
  if (holds) return;
  ++failures;
  printf("line %d: %s\n  last error: %s\n  out: %g %g %g %g\n", line, text,
         primcache_last_error(), out[0], out[1], out[2], out[3]);
}

static int Near(const float* got, const float* expected, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    if (!(fabsf(got[i] - expected[i]) < 1e-4F)) return 0;
  }
  return 1;
}

static primcache_stats StatsOf(primcache_context* context) {
  primcache_stats stats = {.struct_size = sizeof(stats)};
  OK(primcache_get_stats(context, &stats));
  return stats;
}

static void TestOpsWithWeights(primcache_context* c) {
  const primcache_post_op post_ops[] = {
      {sizeof(primcache_post_op), "eltwise_relu", 0, 0, NULL},
      {sizeof(primcache_post_op), "binary_mul", 0, 0, F32(two, 1)}};
  const primcache_sizes one = {(int64_t[]){1}, 1};
  const primcache_sizes pair = {(int64_t[]){2}, 1};
  GIVES(primcache_matmul(
            c, F32(in, 2, 2), PLAIN(F32(two, 2, 1)), F32(out, 2, 1),
            WITH(.bias = F32(in, 1), .post_ops = post_ops, .post_op_count = 2)),
        0, 94);
  GIVES(primcache_inner_product(c, F32(in, 2, 2), PLAIN(F32(two, 1, 2)),
                                F32(out, 2, 1), NULL),
        -18, 46);
  GIVES(primcache_convolution(c, F32(in, 1, 1, 4), PLAIN(F32(two, 1, 1, 2)),
                              F32(out, 1, 1, 3),
                              WITH(.strides = pair, .pad_begin = one)),
        10, 26, 8);
  GIVES(primcache_deconvolution(c, F32(in, 1, 1, 2), PLAIN(F32(two, 1, 1, 2)),
                                F32(out, 1, 1, 3), NULL),
        2, 6, -20);
  GIVES(primcache_prelu(c, F32(in, 4), F32(two, 1), F32(out, 4)), 1, -4, 3, 4);
  GIVES(primcache_rnn(c, "vanilla_rnn", F32(in + 2, 2, 1, 1),
                      PLAIN(F32(two, 1, 1, 1, 1, 1)),
                      PLAIN(F32(two + 1, 1, 1, 1, 1, 1)), F32(out, 2, 1, 1),
                      WITH(.activation = "eltwise_relu")),
        6, 68);
  GIVES(primcache_pooling(c, "pooling_max", F32(in, 1, 1, 4), F32(out, 1, 1, 2),
                          pair, WITH(.strides = pair)),
        1, 4);
}

static void TestOtherOps(primcache_context* c) {
  const DLTensor halves[] = {*F32(in, 2), *F32(two, 2)};
  DLTensor transposed = *F32(in, 2, 2);
  transposed.strides = (int64_t[]){1, 2};
  DLTensor shifted = *F32(in, 2);
  shifted.byte_offset = 2 * sizeof(float);
  GIVES(
      primcache_eltwise(c, "eltwise_linear", &shifted, F32(out, 2), 2, 1, NULL),
      7, 9);
  GIVES(primcache_softmax(c, &shifted, F32(out, 2), -1, 0, NULL), 0.268941F,
        0.731059F);
  GIVES(primcache_reorder(c, &transposed, F32(out, 2, 2), NULL), 1, 3, -2, 4);
  GIVES(
      primcache_batch_normalization(c, F32(two, 2, 1), F32(out, 2, 1), 9, NULL),
      -0.8F, 0.8F);
  GIVES(primcache_layer_normalization(
            c, F32(two, 1, 2), F32(out, 1, 2), 0, 0,
            WITH(.scale = F32(two, 2), .shift = F32(in, 2))),
        -1, 8);
  GIVES(primcache_group_normalization(c, F32(in, 1, 2, 2), F32(out, 1, 2, 2), 0,
                                      WITH(.groups = 2)),
        1, -1, -1, 1);
  GIVES(primcache_binary(c, "binary_sub", F32(in, 2, 2), F32(two, 2),
                         F32(out, 2, 2), NULL),
        -1, -12, 1, -6);
  GIVES(primcache_sum(c, halves, 2, F32(out, 2), two), 22, 96);
  GIVES(primcache_concat(c, halves, 2, F32(out, 4), 0), 1, -2, 2, 10);
  GIVES(primcache_reduction(c, "reduction_sum", F32(in, 2, 2), F32(out, 2, 1),
                            0, 0, NULL),
        -1, 7);
  GIVES(primcache_resampling(c, "resampling_nearest", F32(two, 1, 1, 2),
                             F32(out, 1, 1, 4), NULL),
        2, 2, 10, 10);
  GIVES(primcache_lrn(c, "lrn_across_channels", F32(in, 1, 2, 1, 1),
                      F32(out, 1, 2, 1, 1), 1, 1, 1, 1),
        0.5F, -0.4F);
  GIVES(primcache_shuffle(c, F32(in, 1, 4), F32(out, 1, 4), 2, 1), 1, 3, -2, 4);
}

static void TestRefusals(primcache_context* c) {
  DLTensor doubles = *F32(in, 2);
  DLTensor elsewhere = doubles;
  doubles.dtype.bits = 64;
  elsewhere.device.device_type = kDLOneAPI;
  REFUSED(primcache_reorder(NULL, F32(in, 2), F32(out, 2), NULL),
          "context is null");
  REFUSED(primcache_reorder(c, NULL, F32(out, 2), NULL), "src is null");
  REFUSED(primcache_reorder(c, &doubles, F32(out, 2), NULL), "64 bits");
  REFUSED(primcache_reorder(c, &elsewhere, F32(out, 2), NULL), "device");
  REFUSED(
      primcache_reorder(c, F32(in, 2), F32(out, 2), WITH(.bias = F32(two, 2))),
      "bias");
  REFUSED(primcache_eltwise(c, "rectify", F32(in, 2), F32(out, 2), 0, 0, NULL),
          "\"rectify\"");
  CHECK(primcache_matmul(c, F32(in, 1, 3), PLAIN(F32(two, 2, 1)),
                         F32(out, 1, 1), NULL) == PRIMCACHE_INVALID_ARGUMENT);
  CHECK(strstr(primcache_last_error(), "inner sizes") != NULL);
  primcache_context* none = c;
  REFUSED(primcache_context_create(
              &(primcache_options){.struct_size = sizeof(primcache_options),
                                   .device = "tpu"},
              &none),
          "tpu");
  CHECK(none == NULL);
}

static void TestUsualParameters(primcache_context* c) {
  primcache_post_op swish = {.struct_size = sizeof(swish),
                             .algorithm = "eltwise_hardswish"};
  GIVES(primcache_eltwise(c, "eltwise_abs", F32(in, 2), F32(out, 2), 0, 0,
                          WITH(.post_ops = &swish, .post_op_count = 1)),
        2.0F / 3, 5.0F / 3);
  const primcache_post_op sum = {.struct_size = sizeof(sum),
                                 .algorithm = "sum"};
  GIVES(primcache_eltwise(c, "eltwise_abs", F32(in, 2), F32(out, 2), 0, 0,
                          WITH(.post_ops = &sum, .post_op_count = 1)),
        5.0F / 3, 11.0F / 3);
  GIVES(primcache_eltwise(c, "eltwise_hardswish", F32(in, 2), F32(out, 2), 0, 0,
                          NULL),
        2.0F / 3, -1.0F / 3);
  OK(primcache_post_op_set_usual(&swish));
  CHECK(swish.beta == 0.5F);
  swish.algorithm = "hardswish";
  REFUSED(primcache_post_op_set_usual(&swish), "eltwise_hardswish");
}

static void TestStructsOfOtherVersions(primcache_context* c) {
  struct {
    primcache_attributes known;
    int64_t added;
  } newer = {{.struct_size = sizeof(newer)}, 0};
  OK(primcache_reorder(c, F32(in, 2), F32(out, 2), &newer.known));
  newer.added = 1;
  REFUSED(primcache_reorder(c, F32(in, 2), F32(out, 2), &newer.known),
          "newer primcache");
  newer.known.struct_size = 0;
  REFUSED(primcache_reorder(c, F32(in, 2), F32(out, 2), &newer.known),
          "struct_size");
  primcache_stats older = {.struct_size = offsetof(primcache_stats, compiles),
                           .compiles = 12345};
  OK(primcache_get_stats(c, &older));
  CHECK(older.misses > 0 && older.compiles == 12345);
}

static void CountRelease(void* count) { ++*(int*)count; }

static void TestWeightsSessionsAndManifests(primcache_context* c) {
  int released = 0;
  primcache_weights* weights = NULL;
  REFUSED(primcache_weights_create(NULL, CountRelease, &released, &weights),
          "null");
  OK(primcache_weights_create(F32(two, 2, 1), CountRelease, &released,
                              &weights));
  const primcache_operand registered = {.weights = weights};
  OK(primcache_clear(c));
  primcache_set_session(7);
  CHECK(primcache_get_session() == 7);
  GIVES(primcache_matmul(c, F32(in, 2, 2), registered, F32(out, 2, 1), NULL),
        -18, 46);
  OK(primcache_weights_update(weights, F32(in, 2, 1), CountRelease, &released));
  CHECK(released == 2);
  OK(primcache_save_manifest(c, "c_api.manifest"));
  OK(primcache_drop_session(c, 7));
  CHECK(StatsOf(c).primitives == 0);

  primcache_warm_progress progress = {.struct_size = sizeof(progress)};
  CHECK(primcache_warm_up(c, "no such manifest", NULL, 0, NULL) ==
        PRIMCACHE_NOT_FOUND);
  OK(primcache_warm_up(c, "c_api.manifest", &registered.weights, 1, &progress));
  CHECK(progress.compiled == 1);
  const uint64_t compiles = StatsOf(c).compiles;
  primcache_set_session(PRIMCACHE_CLEARING_SESSION);
  OK(primcache_set_input_shape("2x2", 4));
  GIVES(primcache_matmul(c, F32(in, 2, 2), registered, F32(out, 2, 1), NULL), 5,
        -5);
  CHECK(StatsOf(c).compiles == compiles);
  OK(primcache_set_capacity(c, 0));
  CHECK(StatsOf(c).primitives == 0);
  primcache_weights_destroy(weights);
  CHECK(released == 3);
}

static int Holds(const char* path, const char* phrase) {
  static char text[1 << 16];
  FILE* file = fopen(path, "r");
  if (file == NULL) return 0;
  text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
  return fclose(file) == 0 && strstr(text, phrase) != NULL;
}

static void TestInstruments(primcache_context* c) {
  OK(primcache_profiler_start(0));
  OK(primcache_reorder(c, F32(in, 3), F32(out, 3), NULL));
  OK(primcache_profiler_toggle(1));
  OK(primcache_reorder(c, F32(in, 4), F32(out, 4), NULL));
  REFUSED(primcache_profiler_stop("no/such/folder"), "cannot write");
  OK(primcache_profiler_stop("c_api.trace"));
  CHECK(Holds("c_api.trace", "src=f32:4") &&
        !Holds("c_api.trace", "src=f32:3"));
  REFUSED(primcache_profiler_stop(NULL), "no trace is running");
  OK(primcache_save_snapshot(c, "c_api.snapshot"));
  OK(primcache_save_metrics(c, "c_api.metrics"));
  CHECK(Holds("c_api.snapshot", "\"budget_bytes\":67108864") &&
        Holds("c_api.metrics", "primcache_hits_total"));
}

int main(void) {
  primcache_context* context = NULL;
  OK(primcache_context_create(
      &(primcache_options){.struct_size = sizeof(primcache_options),
                           .budget_bytes = 64 << 20,
                           .shapes = "exact",
                           .take_over_onednn_cache = PRIMCACHE_ON},
      &context));
  TestOpsWithWeights(context);
  TestOtherOps(context);
  TestRefusals(context);
  TestUsualParameters(context);
  TestStructsOfOtherVersions(context);
  TestInstruments(context);
  TestWeightsSessionsAndManifests(context);
  primcache_context_destroy(context);
  return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
