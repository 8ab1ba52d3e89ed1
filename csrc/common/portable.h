#pragma once

#include <cstdint>

// Internal linkage, so that each instruction set keeps its own copy of a shared function.
#ifdef __CUDACC__
#define RGBW_INLINE static __host__ __device__ __forceinline__
#else
#define RGBW_INLINE static inline __attribute__((always_inline))
#endif

namespace rgbw {

constexpr int kMaxFilters = 16;

template <class T>
RGBW_INLINE T smaller(T a, T b) {
  return a < b ? a : b;
}

template <class T>
RGBW_INLINE T larger(T a, T b) {
  return a > b ? a : b;
}

RGBW_INLINE int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace rgbw
