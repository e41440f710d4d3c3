// A context's state as text for other programs. docs/formats.md has both forms.

#ifndef PRIMCACHE_REPORT_SNAPSHOT_H_
#define PRIMCACHE_REPORT_SNAPSHOT_H_

#include <optional>
#include <string>

#include "runtime/runtime.h"

namespace primcache::report {

// `last` says that the context, or its process, is ending. `inherited` is
// what had been counted when a forked child began.
std::string SnapshotJson(runtime::Runtime& runtime, bool last,
                         const std::optional<Stats>& inherited = {});
std::string PrometheusText(const Stats& stats);

}  // namespace primcache::report

#endif  // PRIMCACHE_REPORT_SNAPSHOT_H_
