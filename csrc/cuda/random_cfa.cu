#include "cuda/kernels.h"
#include "cuda/launch.cuh"

namespace rgbw::cuda {
namespace {

__global__ void fill_random_cfa(const RandomCfaArgs args) {
  for_items(args.rows * args.columns, [&](int64_t site) {
    args.indices[site] =
        random_filter(args, args.top + site / args.columns, args.left + site % args.columns);
  });
}

}  // namespace

void random_cfa(const RandomCfaArgs& args, int device, uintptr_t stream) {
  const DeviceGuard guard(device);
  const auto queue = reinterpret_cast<cudaStream_t>(stream);
  fill_random_cfa<<<blocks_for(args.rows * args.columns), kThreads, 0, queue>>>(args);
  check(cudaGetLastError());
}

int toolkit_version() { return CUDART_VERSION; }

}  // namespace rgbw::cuda
