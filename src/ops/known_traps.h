// The faults of oneDNN that are known are avoided before any trial could find
// them.

#ifndef PRIMCACHE_OPS_KNOWN_TRAPS_H_
#define PRIMCACHE_OPS_KNOWN_TRAPS_H_

namespace primcache::ops {

// Always true. It has an object file to itself, so that the tests of the trials
// can link their own in its place.
bool AvoidsKnownTraps();

}  // namespace primcache::ops

#endif  // PRIMCACHE_OPS_KNOWN_TRAPS_H_
