// The dump of one execution's arguments. A tensor that cannot be read or saved
// is noted in the record; it never fails the op.

#ifndef PRIMCACHE_INSPECT_DUMP_H_
#define PRIMCACHE_INSPECT_DUMP_H_

#include <cstdint>
#include <string>
#include <vector>

#include "inspect/inspected_op.h"
#include "primcache/inspect.h"

namespace primcache::inspect {

class Dump {
 public:
  // Before the op runs. Below level 3 the record goes out now, so that the last
  // one names an op that crashes.
  Dump(const DumpOptions& options, const InspectedOp& op);
  // After it.
  void Finish();

 private:
  void AddValues(bool outputs);
  void Emit() const;

  const DumpOptions& options_;
  const InspectedOp& op_;
  const uint64_t number_;
  // The op's, and then one for each tensor.
  std::vector<std::string> lines_;
};

}  // namespace primcache::inspect

#endif  // PRIMCACHE_INSPECT_DUMP_H_
