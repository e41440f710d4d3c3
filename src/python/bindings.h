// The parts of the module primcache._native. _native.pyi lists what they add.

#ifndef PRIMCACHE_PYTHON_BINDINGS_H_
#define PRIMCACHE_PYTHON_BINDINGS_H_

#include "nanobind/nanobind.h"
#include "primcache/signature.h"

namespace primcache::python {

void BindOps(nanobind::module_& module);

}  // namespace primcache::python

#endif  // PRIMCACHE_PYTHON_BINDINGS_H_
