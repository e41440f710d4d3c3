// What primcache knows of each type of element.

#ifndef PRIMCACHE_KERNELS_TYPES_H_
#define PRIMCACHE_KERNELS_TYPES_H_

#include <cstdint>
#include <limits>

#include "primcache/tensor.h"

namespace primcache {

struct TypeTraits {
  bool is_float = false;
  // The least and the greatest finite value.
  double least = 0;
  double most = 0;
  // Of a float type: the largest relative error of rounding to it.
  double rounding = 0;
};

// For a type that exists.
constexpr TypeTraits TraitsOf(DataType type) {
  constexpr double kMost = std::numeric_limits<float>::max();
  // In the order of DataType.
  constexpr TypeTraits kTraits[] = {{},
                                    {true, -kMost, kMost, 0x1p-24},
                                    {true, -65504, 65504, 0x1p-11},
                                    {true, -0x1.fep127, 0x1.fep127, 0x1p-8},
                                    {false, -0x1p31, 0x1p31 - 1},
                                    {false, -128, 127},
                                    {false, 0, 255},
                                    {false, -8, 7},
                                    {false, 0, 15}};
  return kTraits[static_cast<size_t>(type)];
}

constexpr bool IsFloat(DataType type) { return TraitsOf(type).is_float; }
// For a type of 8 bits or more.
constexpr int64_t ByteWidth(DataType type) { return BitWidth(type) / 8; }

}  // namespace primcache

#endif  // PRIMCACHE_KERNELS_TYPES_H_
