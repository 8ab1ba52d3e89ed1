// The arguments of the kernels that measure and correct one mosaic.
#pragma once

#include <cstdint>

namespace rgbw {

// A dense float32 mosaic. Every index is below `filters`.
struct RawImage {
  int64_t height, width;
  float* samples;
  const uint8_t* indices;
  int filters;
  const float* responses;  // (filters, 3)
  const float* noise;      // (filters, 2): read variance and shot factor
};

// Each site that may be a defect gets its score, in sigmas. The other scores are left as they are.
struct DefectArgs {
  RawImage raw;
  const float* sensitivities;  // (filters): each one's response to the scene's white
  uint8_t* scores;
};

// With s = samples * gains, where the gains repeat every `period` rows, the output is
// s + crosstalk * (4 s - the four neighbours' s) - the row's offset - the column's offset.
// Samples from `high` up were clipped, and are copied.
struct ReadoutArgs {
  int64_t height, width;
  const float* samples;
  int period;
  const float* gains;  // (period, width)
  float crosstalk;
  const float *row_offsets, *column_offsets;
  float high;
  float* output;
};

// Each filter's mean in square cells, or NaN where it has no site or has a sample of `high` or
// more. The filters' sites see different parts of a cell. If `guide` is a filter, the detail that
// its sites show is used to make each mean that of the whole cell.
struct CellArgs {
  RawImage raw;
  int side, guide;
  float high;
  float* means;  // (filters, height / side, width / side), rounded up
};

// Of each filter's sites in segments of every row, or with `down` of every column: their number,
// their sum and the sum of their squares.
struct LineArgs {
  RawImage raw;
  bool down;
  int segments, length;
  const int64_t* starts;  // (segments): where along its line each one begins
  float* moments;         // (filters, 3, segments, lines)
};

// A Gaussian blur of one plane, which is taken as zero beyond its edges.
struct BlurArgs {
  int64_t height, width;
  const float* input;
  int reach;
  const float* taps;  // from the centre out to `reach`
  float* output;
};

// For each cell, as in `CellArgs`, a mix of each filter's ratio to the `guide` filter. A ratio is
// of two blurred sums over the filter's sites: of their samples, and of the guide as interpolated
// at them. Sites that are, or touch a guide site that is, at `high` or more are left out. Where the
// guide is not well above `floor`, the ratio goes to `prior`.
struct RatioArgs {
  RawImage raw;
  int side, guide;  // the side is a power of two
  float high, floor, prior;
  int reach;
  const float* taps;  // in cells, as in `BlurArgs`
  int outputs;
  const float* mix;  // (outputs, filters)
  float* ratios;     // (outputs, height / side, width / side), rounded up
};

// For two kernels that take each cell to have one hue, in positive RGB at any scale.
// `fill_saturated` raises each saturated sample to what that hue and its neighbours' light predict.
// `steady_hues` turns the pixels near saturated sites to that hue, if they are not far from it.
struct SaturatedArgs {
  RawImage raw;
  const bool* saturated;
  int side;
  const float* hues;  // (3, height / side, width / side), rounded up
};

// One filter's samples become (sample - offset) * gain. The gains lie at the centres of square
// cells, as in `CellArgs`, and are interpolated linearly.
struct RescaleArgs {
  RawImage raw;
  int filter, side;
  float offset;
  const float* gains;
  float* output;
};

}  // namespace rgbw
