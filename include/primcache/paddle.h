// Paddle's oneDNN context and handler, under Paddle's names, over primcache's
// sessions, budget and counters. docs/paddle.md maps one to the other.
//
// As in Paddle, and unlike the rest of primcache, failures are exceptions.
// OneDNNContext is thread-safe. A handler, and what it returns, is for the
// thread that made it.

#ifndef PRIMCACHE_PADDLE_H_
#define PRIMCACHE_PADDLE_H_

#include "primcache/paddle/context.h"
#include "primcache/paddle/handler.h"

#endif  // PRIMCACHE_PADDLE_H_
