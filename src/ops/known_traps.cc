#include "ops/known_traps.h"

bool primcache::ops::AvoidsKnownTraps() { return true; }
