// oneDNN keeps its lists of kernels in statics, each made on first use. To
// compile once exit() has destroyed one crashes or hangs; to execute or destroy
// a primitive is fine. Thread-safe.

#ifndef PRIMCACHE_PROCESS_EXIT_H_
#define PRIMCACHE_PROCESS_EXIT_H_

#include <string_view>

#include "absl/status/status.h"

namespace primcache::process {

// Call after using a `kind` of oneDNN's code, such as a kernel. The first time,
// this has exit() stop compiles before it destroys what that may have made.
void NoteUseOf(std::string_view kind);

// Ask inside a LongSection, which exit() waits a few seconds for.
absl::Status MayCompile();

}  // namespace primcache::process

#endif  // PRIMCACHE_PROCESS_EXIT_H_
