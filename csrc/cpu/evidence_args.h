// What the kernels that gather a burst's evidence are given.
#pragma once

#include <cstdint>

namespace rgbw {

// Motion and agreement are held for square blocks of sites. A grid has one value for each block,
// at its centre, and is interpolated linearly. A motion is two grids: down, then across.
constexpr int kBlock = 8;

// The sums over a block's usable sites. A site has the response c, the signal s = c · estimate, the
// residual r = sample - s and the precision w. The slopes of s are y (down) and x (across).
enum BlockSum {
  kSites,
  kSignal,  // w s
  kSquare,  // w r r
  kYY,
  kYX,
  kXX,
  kYR,
  kXR,                  // w y y, w y x, w x x, w y r, w x r
  kWeight,              // w c, for each of three colours
  kPull = kWeight + 3,  // w c r, likewise
  kBlockSums = kPull + 3,
};

// One frame of a burst, and dense (height, width) planes for what it says about an estimate.
struct BurstFrame {
  int height, width;
  const uint8_t* codes;  // as for the demosaicer
  int filters;
  const float* site_table;
  float *residual, *precision;
};

// Fills the frame's planes and the (kBlockSums, rows, columns) sums, in the blocks that are
// `wanted`. The site q sees the estimate at q + motion.
struct CompareArgs {
  BurstFrame frame;
  const float* samples;
  float ceiling;          // samples that reach it, or well might, are not used
  const float* estimate;  // three planes that are at least as large as the frame
  int64_t plane_stride, stride;
  const float* motion;
  const bool* wanted;
  float* block_sums;
};

// Adds the frame's terms of A and g, times the grid `use`, to nine planes of `sums`. The pixel p
// lies at p + motion in the frame.
struct GatherArgs {
  BurstFrame frame;
  const float *motion, *use;
  float* sums;
  int64_t plane_stride, stride;
};

}  // namespace rgbw
