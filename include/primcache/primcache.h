// All that a kernel needs for the typed ops. Each header says what in it is
// thread-safe. No namespace named `internal` is for callers.

#ifndef PRIMCACHE_PRIMCACHE_H_
#define PRIMCACHE_PRIMCACHE_H_

#include "primcache/context.h"
#include "primcache/device.h"
#include "primcache/ops.h"
#include "primcache/session.h"
#include "primcache/stats.h"
#include "primcache/tensor.h"
#include "primcache/weights.h"

#endif  // PRIMCACHE_PRIMCACHE_H_
