// Stands in for an asynchronous device on any build of oneDNN.

#ifndef PRIMCACHE_TESTS_SUPPORT_DELAYING_H_
#define PRIMCACHE_TESTS_SUPPORT_DELAYING_H_

#include "primcache/device.h"

namespace primcache::test {

// A stream on the CPU that runs nothing until it is waited for. It keeps no
// reference to what it is given, so whatever is freed too soon is then used.
DeviceStream DelayingStream();

}  // namespace primcache::test

#endif  // PRIMCACHE_TESTS_SUPPORT_DELAYING_H_
