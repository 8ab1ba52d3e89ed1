// What the native demosaicer is given.
#pragma once

#include <cstdint>

namespace rgbw {

// A site's code is its filter index, plus these flags.
constexpr int kMissing = 16, kSaturated = 32, kCutOff = 64;
// For each filter: the scale of its samples, three of response, read variance, shot factor, doubt.
constexpr int kSiteColumns = 7;
constexpr int kMostBlocks = 32;

// A network on a window of a frame, for the colours of a box inside it. All six sizes and places
// are multiples of 4, the stride is even, 64 values past the end of any row may be read, and the
// channel counts are multiples of 16. rgbw_isp/native/packing.py lays the weights out.
struct NetworkArgs {
  int height, width;
  int64_t stride;

  // For the demosaicer and the upsampler.
  const float* samples;
  const uint8_t* codes;
  int filters;
  const float* site_table;  // (filters, kSiteColumns)
  bool upsamples;

  // For the merger: three planes of colours, and the ten of `Evidence` in rgbw_isp/ops.
  const float *estimate, *sums;
  int64_t plane_stride;
  bool merged_before;

  int channels, blocks, coarse_channels, coarse_blocks;
  float feature_limit;
  bool integers;  // whether the convolutions' weights are 16-bit integers
  const float* weights;

  int top, left, rows, columns;
  float* rgb;  // the box's first pixel, which gets or `adds` `share` times its colour
  int64_t rgb_plane, rgb_row, rgb_column;
  float share;
  bool adds;
};

}  // namespace rgbw
