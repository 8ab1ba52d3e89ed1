// The arguments of the linear layers' kernels. All arrays are dense float32.
#pragma once

#include <cstdint>

namespace rgbw {

// output = input * weight + bias + addend, for many pixels and few channels. An array is
// (pixels, channels), or (channels, pixels) if it is planar. The addend is never planar.
// The weight is (in, out) and the bias (out), with `out` padded to a multiple of 16.
struct PointwiseArgs {
  int64_t pixels;
  int in_channels, out_channels;
  bool planar_input, planar_output;
  float *input, *weight, *bias, *addend, *output;
};

// A banded matrix that takes `inputs` values along one axis to `outputs`. Each group of 16
// outputs reads the `depth` inputs from `firsts[group]` on, with `weights` (groups, depth, 16).
struct AxisFilter {
  int64_t inputs, outputs;
  int depth;
  const int64_t* firsts;
  const float* weights;
};

// Filters each plane across, then down.
struct SeparableArgs {
  int64_t planes;
  AxisFilter down, across;
  float *input, *output;
};

}  // namespace rgbw
