// The CUDA kernels' interface. A call only queues work on the stream: it neither allocates nor
// waits, so it can be captured in a graph.
#pragma once

#include "common/mosaic_args.h"
#include "common/random_cfa.h"

namespace rgbw::cuda {

void mosaic(const MosaicArgs& args, int device, uintptr_t stream);
void random_cfa(const RandomCfaArgs& args, int device, uintptr_t stream);
int toolkit_version();

}  // namespace rgbw::cuda
