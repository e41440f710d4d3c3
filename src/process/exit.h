// oneDNN keeps its lists of kernels in statics, each made on first use. To
// compile once exit() has destroyed one crashes or hangs; to destroy a
// primitive is fine, and so is executing most. Thread-safe.

#ifndef PRIMCACHE_PROCESS_EXIT_H_
#define PRIMCACHE_PROCESS_EXIT_H_

#include <string_view>

#include "absl/status/status.h"

namespace primcache::process {

// Call after using a `kind` of oneDNN's code, such as a kernel. The first time,
// this has exit() stop compiles before it destroys what that may have made.
void NoteUseOf(std::string_view kind);

bool Exiting();

// Ask inside a LongSection, which exit() waits a few seconds for.
absl::Status MayCompile();
// Fails from the start of exit(). For code that oneDNN keeps in statics of its
// own, which it makes at some execution, and so destroys at a time that cannot
// be known.
absl::Status MayRunSharedKernels();

// A compile that is under way can make a static after the last note. So threads
// of our own stop sooner: as the main thread begins to exit. Call the first
// before starting one; it asks the second as it would MayCompile().
void NoteBackgroundWork();
absl::Status MayWorkInBackground();

}  // namespace primcache::process

#endif  // PRIMCACHE_PROCESS_EXIT_H_
