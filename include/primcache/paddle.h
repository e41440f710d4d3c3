// Paddle's oneDNN context and handler classes, under Paddle's names, built on
// primcache's sessions, budget and counters. docs/paddle.md lists the
// differences from Paddle's own classes.
//
// As in Paddle, and unlike the rest of primcache, failures are exceptions.
// OneDNNContext is thread-safe. Use a handler, and anything that it returns,
// only on the thread that made the handler.

#ifndef PRIMCACHE_PADDLE_H_
#define PRIMCACHE_PADDLE_H_

#if __cplusplus < 202002L
#error "primcache's Paddle-style layer needs C++20"
#endif

#include "primcache/paddle/context.h"
#include "primcache/paddle/handler.h"
#include "primcache/paddle/key.h"
#include "primcache/paddle/reorder.h"

#endif  // PRIMCACHE_PADDLE_H_
