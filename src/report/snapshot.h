// A context's state as text for other programs. docs/formats.md has both forms.

#ifndef PRIMCACHE_REPORT_SNAPSHOT_H_
#define PRIMCACHE_REPORT_SNAPSHOT_H_

#include <string>

#include "runtime/runtime.h"

namespace primcache::report {

// `last` says that the context, or its process, is ending.
std::string SnapshotJson(runtime::Runtime& runtime, bool last);
std::string PrometheusText(const Stats& stats);

}  // namespace primcache::report

#endif  // PRIMCACHE_REPORT_SNAPSHOT_H_
