"""A program written against 0.3's package. Later releases must pass it unchanged."""

import numpy as np
import primcache

context = primcache.Context(budget="16MiB")
weights = primcache.Weights(np.full((64, 8), 0.5, np.float32))
with primcache.session(7), primcache.Profiler() as profiler:
    x = np.ones((3, 64), np.float32)
    y = primcache.matmul(
        x, weights, post_ops=["relu", ("add", x[:, :8])], context=context
    )
assert (y == 33).all()
assert "matmul" in profiler.table()
assert context.stats()["total"]["misses"] == 1
assert len(primcache.Manifest.of(context)) > 0
context.drop_session(7)
try:
    primcache.matmul(x, x)
except primcache.InvalidArgumentError:
    pass
else:
    raise AssertionError("the sizes do not match")
