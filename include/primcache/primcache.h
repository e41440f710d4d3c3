// Includes everything that is needed to call the typed ops. Each header states
// what in it is thread-safe. Do not use anything in a namespace named
// `internal`. docs/glossary.md defines the terms that these headers use.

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
