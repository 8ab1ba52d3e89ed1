// The CPU kernels' interface: one table of functions for each instruction set.
#pragma once

#include "../random_cfa.h"
#include "mosaic_args.h"

namespace rgbw {

// output = conv3x3(leaky_relu(input, slope), weight) + bias + addend, on channels-last float32
// whose channel counts are multiples of 16. The weight is (out, 3, 3, in).
// `transposed` gives the gradient by the input instead: the weight is (in, 3, 3, out), and the
// slope applies to the outputs whose `gate` is not positive.
// The weight gradient reads `output` as the output's gradient, and writes `weight` and `bias`.
struct ConvArgs {
  int64_t batch, height, width;
  int in_channels, out_channels, padding;
  float slope;
  bool transposed;
  float *input, *weight, *bias, *gate, *addend, *output;
};

struct CpuKernels {
  const char* name;
  bool (*mosaic)(const MosaicArgs&, int threads);
  void (*random_cfa)(const RandomCfaArgs&, int threads);
  void (*conv)(const ConvArgs&, int threads);
  void (*conv_weight_gradient)(const ConvArgs&, int threads);
};

extern const CpuKernels baseline, avx2, avx512;

}  // namespace rgbw
