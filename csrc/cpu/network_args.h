// What the native demosaicer is given.
#pragma once

#include <cstdint>

namespace rgbw {

// A site's code is its filter index, plus these flags.
constexpr int kMissing = 16, kSaturated = 32, kCutOff = 64;
// For each filter: the scale of its samples, three of response, read variance, shot factor, doubt.
constexpr int kSiteColumns = 7;
constexpr int kMostBlocks = 32;

// The demosaicer on a window of a mosaic, for the colours of a box inside it. All six sizes and
// places are multiples of 4, the stride is one of 64 and exceeds the width by 32 or more, and the
// channel counts are multiples of 16. rgbw_isp/native/network.py lays the weights out.
struct NetworkArgs {
  int height, width;
  int64_t stride;
  const float* samples;
  const uint8_t* codes;
  int filters;
  const float* site_table;  // (filters, kSiteColumns)

  int channels, blocks, coarse_channels, coarse_blocks;
  float feature_limit;
  const float* weights;

  int top, left, rows, columns;
  float* rgb;  // (3, rows, columns)
};

}  // namespace rgbw
