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

int main(void) {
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
