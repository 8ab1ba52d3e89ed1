#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "common/mosaic_args.h"

namespace rgbw::cuda {

constexpr int kThreads = 256;

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("CUDA error: ") + cudaGetErrorString(status));
}

class DeviceGuard {
 public:
  explicit DeviceGuard(int device) : device_(device) {
    check(cudaGetDevice(&previous_));
    if (device_ != previous_) check(cudaSetDevice(device_));
  }
  ~DeviceGuard() {
    if (device_ != previous_) cudaSetDevice(previous_);
  }

 private:
  int device_, previous_;
};

// A function of the size alone, so that every GPU adds in the same order.
inline int blocks_for(int64_t items) {
  return static_cast<int>(
      smaller<int64_t>(larger<int64_t>(divide_up(items, kThreads), 1), kCudaBlocks));
}

template <class Body>
__device__ __forceinline__ void for_items(int64_t items, Body body) {
  const int64_t step = int64_t{gridDim.x} * kThreads;
  for (int64_t item = int64_t{blockIdx.x} * kThreads + threadIdx.x; item < items; item += step) {
    body(item);
  }
}

}  // namespace rgbw::cuda
