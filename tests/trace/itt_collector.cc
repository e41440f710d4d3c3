// Stands where VTune's collector would, and prints the tasks of our domain.

#include <ittnotify.h>

#include <cstdio>
#include <cstring>

namespace {

bool IsOurs(const __itt_domain* domain) {
  return std::strcmp(domain->nameA, "primcache") == 0;
}

}  // namespace

// The header makes macros of the names that a collector exports.
const char* Version() __asm__("__itt_api_version");
__itt_domain* MakeDomain(const char* name) __asm__("__itt_domain_create");
__itt_string_handle* MakeString(const char* text) __asm__(
    "__itt_string_handle_create");
void Begin(const __itt_domain* domain, __itt_id, __itt_id,
           __itt_string_handle* name) __asm__("__itt_task_begin");
void End(const __itt_domain* domain) __asm__("__itt_task_end");

const char* Version() { return "test"; }

__itt_domain* MakeDomain(const char* name) {
  static __itt_domain ours = {1, "primcache", nullptr, 0, nullptr, nullptr};
  static __itt_domain others = {0, "", nullptr, 0, nullptr, nullptr};
  return std::strcmp(name, ours.nameA) == 0 ? &ours : &others;
}

__itt_string_handle* MakeString(const char* text) {
  thread_local char latest[64];
  thread_local __itt_string_handle handle = {latest, nullptr, 0, nullptr,
                                             nullptr};
  std::snprintf(latest, sizeof(latest), "%s", text);
  return &handle;
}

void Begin(const __itt_domain* domain, __itt_id, __itt_id,
           __itt_string_handle* name) {
  if (IsOurs(domain)) std::fprintf(stderr, "task begins: %s\n", name->strA);
}

void End(const __itt_domain* domain) {
  if (IsOurs(domain)) std::fputs("task ends\n", stderr);
}
