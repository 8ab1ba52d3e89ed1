// What the parts of the native networks share. They work on cells of 2x2 sites.
#pragma once

#include "cpu/planes.h"

namespace rgbw {
namespace {

// One value for each of a cell's four sites.
typedef float Cell4 __attribute__((vector_size(16)));

// A row of inputs has four planes for each feature, one for each site of a cell. After those come
// four for each value of the evidence, which the feedback and the output need. The colours are
// base + contrast * detail, and every kind of evidence starts with the first two.
constexpr int kFeatures = 18;
constexpr int kBase = 0, kContrast = 3;

RGBW_INLINE Floats magnitude(Floats value) { return larger(value, -value); }

// One site of each cell, from 2 * kLanes neighbours in a row.
RGBW_INLINE Floats load_site(const float* row, int site) {
  const Floats low = load(row), high = load(row + kLanes);
  return site % 2 ? shuffle<EverySecond<1>>(low, high) : shuffle<EverySecond<0>>(low, high);
}

// Cramer's rule. The matrix is rr, gg, bb, rg, rb and gb.
template <class V>
RGBW_INLINE void solve_symmetric(const V* matrix, const V* sums, V* solution) {
  const V rr = matrix[0], gg = matrix[1], bb = matrix[2];
  const V rg = matrix[3], rb = matrix[4], gb = matrix[5], r = sums[0], g = sums[1], b = sums[2];
  const V k_rr = gg * bb - gb * gb, k_rg = rb * gb - rg * bb, k_rb = rg * gb - rb * gg;
  const V k_gg = rr * bb - rb * rb, k_gb = rg * rb - rr * gb, k_bb = rr * gg - rg * rg;
  const V inverse = 1 / (rr * k_rr + rg * k_rg + rb * k_rb);
  solution[0] = (k_rr * r + k_rg * g + k_rb * b) * inverse;
  solution[1] = (k_rg * r + k_gg * g + k_gb * b) * inverse;
  solution[2] = (k_rb * r + k_gb * g + k_bb * b) * inverse;
}

// Writes the planes for cells `left` to `right` of row `y`, `stride` apart.
template <class Front>
RGBW_INLINE void write_sites(const Front& front, int y, int left, int right, float* planes,
                             int64_t stride) {
  for (int x = left; x < right; x += kLanes) {
#pragma GCC unroll 4
    for (int site = 0; site < 4; ++site) {
      float* target = planes + site * stride + (x - left);
      front.write_site(y, x, site, [&](Floats value) RGBW_LAMBDA {
        store(target, value), target += 4 * stride;
      });
    }
  }
}

}  // namespace
}  // namespace rgbw
