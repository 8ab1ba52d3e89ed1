// Sums in two steps: each block stores its own, and a second kernel joins them in a fixed order.
#pragma once

#include "cuda/launch.cuh"

namespace rgbw::cuda {
namespace {

// The sum over a block, in a fixed order. Only thread 0 gets it.
__device__ double block_sum(double value) {
  __shared__ double warps[kThreads / 32];
  for (int gap = 16; gap > 0; gap /= 2) value += __shfl_down_sync(0xffffffff, value, gap);
  __syncthreads();
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  double sum = 0;
  for (int warp = 0; threadIdx.x == 0 && warp < kThreads / 32; ++warp) sum += warps[warp];
  return sum;
}

__device__ void store_partial_sum(const MosaicArgs& args, int64_t entry, double value) {
  const double sum = block_sum(value);
  if (threadIdx.x == 0) args.partial_sums[entry * args.sums_per_entry + blockIdx.x] = sum;
}

// One block for each entry of the result.
template <class Real>
__global__ void join(const MosaicArgs args, int count, double scale) {
  const double* sums = args.partial_sums + int64_t{blockIdx.x} * args.sums_per_entry;
  double sum = 0;
  for (int i = threadIdx.x; i < count; i += kThreads) sum += sums[i];
  sum = block_sum(sum);
  if (threadIdx.x == 0) static_cast<Real*>(args.result)[blockIdx.x] = Real(sum * scale);
}

}  // namespace
}  // namespace rgbw::cuda
