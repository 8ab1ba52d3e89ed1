// Finding defective sites, and filling in sites that hold no usable sample, for any CFA.
#pragma once

#include "cpu/kernels.h"
#include "cpu/runtime.h"

namespace rgbw {
namespace {

// Calls visit(site, squared distance) around (y, x) until it returns false.
template <class Visit>
RGBW_INLINE void for_neighbours(const RawImage& raw, int64_t y, int64_t x, int reach, Visit visit) {
  for (int64_t i = larger<int64_t>(y - reach, 0); i <= smaller(y + reach, raw.height - 1); ++i) {
    for (int64_t j = larger<int64_t>(x - reach, 0); j <= smaller(x + reach, raw.width - 1); ++j) {
      const int distance = (i - y) * (i - y) + (j - x) * (j - x);
      if (distance && !visit(i * raw.width + j, distance)) return;
    }
  }
}

// What the site would record of the colour that best explains its unmasked neighbours.
float predict_site(const RawImage& raw, const bool* mask, int64_t y, int64_t x) {
  float weights[kMaxFilters] = {}, sums[kMaxFilters] = {}, total = 0;
  for_neighbours(raw, y, x, 3, [&](int64_t site, int distance) {
    if (mask[site]) return true;
    const float weight = 1.f / (distance * distance);
    weights[raw.indices[site]] += weight, sums[raw.indices[site]] += weight * raw.samples[site];
    total += weight;
    return true;
  });
  if (total == 0) return raw.samples[y * raw.width + x];

  // The normal equations, with a slight pull towards grey in case a colour is absent.
  double system[3][4] = {};
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 3; ++j) system[i][j] = 1e-6 * total * ((i == j) - 0.333);
    for (int k = 0; k < raw.filters; ++k) {
      const float* c = raw.responses + 3 * k;
      for (int j = 0; j < 3; ++j) system[i][j] += double{weights[k]} * c[i] * c[j];
      system[i][3] += double{sums[k]} * c[i];
    }
  }
  for (int pivot = 0; pivot < 3; ++pivot) {
    for (int i = 0; i < 3; ++i) {
      const double factor = i == pivot ? 0 : system[i][pivot] / system[pivot][pivot];
      for (int j = pivot; j < 4; ++j) system[i][j] -= factor * system[pivot][j];
    }
  }
  const float* c = raw.responses + 3 * raw.indices[y * raw.width + x];
  double value = 0;
  for (int i = 0; i < 3; ++i) value += c[i] * system[i][3] / system[i][i];
  return value;
}

void run_fill_sites(const RawImage& raw, const bool* mask, int threads) {
  parallel_for(raw.height, threads, [&](int64_t y) {
    for (int64_t x = 0, site = y * raw.width; x < raw.width; ++x, ++site) {
      if (mask[site]) raw.samples[site] = predict_site(raw, mask, y, x);
    }
  });
}

// The lowest and highest samples of the nearby sites that have a site's filter.
struct Range {
  float low, high;
};

// With `until_inside`, the search ends as soon as the range holds the site's own sample.
Range range_around(const RawImage& raw, int64_t y, int64_t x, bool until_inside) {
  const int64_t centre = y * raw.width + x;
  const float value = raw.samples[centre];
  Range range{__builtin_inff(), -__builtin_inff()};
  const auto searching = [&] { return !until_inside || value < range.low || value > range.high; };
  for (int reach = 2, count = 0; reach <= 6 && count < 4 && searching(); ++reach) {
    count = 0;
    for_neighbours(raw, y, x, reach, [&](int64_t site, int) {
      if (raw.indices[site] != raw.indices[centre]) return true;
      ++count;
      range = {smaller(range.low, raw.samples[site]), larger(range.high, raw.samples[site])};
      return searching();
    });
  }
  return range.low <= range.high ? range : Range{value, value};
}

// A defect stands out from its filter's sites by more than noise explains, and stands alone: a
// real point of light or shade, blurred by the lens, also shows in the other filters around it.
bool is_defect(const RawImage& raw, float threshold, int64_t y, int64_t x) {
  const int64_t centre = y * raw.width + x;
  const Range own = range_around(raw, y, x, true);
  const float gap = larger(raw.samples[centre] - own.high, own.low - raw.samples[centre]);
  if (gap <= own.high - own.low) return false;
  const float *noise = raw.noise + 2 * raw.indices[centre], level = larger(own.high, 0.f);
  if (gap < threshold * __builtin_sqrtf(noise[0] + noise[1] * level) + 0.25f * level + 1e-3f) {
    return false;
  }
  bool alone = true;
  for_neighbours(raw, y, x, 1, [&](int64_t site, int) {
    if (raw.indices[site] == raw.indices[centre]) return true;
    const Range other = range_around(raw, site / raw.width, site % raw.width, false);
    const float value = raw.samples[site];
    return alone = larger(other.high, value) - smaller(other.low, value) < 0.6f * gap;
  });
  return alone;
}

void run_find_defects(const RawImage& raw, float threshold, bool* mask, int threads) {
  parallel_for(raw.height, threads, [&](int64_t y) {
    for (int64_t x = 0; x < raw.width; ++x)
      mask[y * raw.width + x] = is_defect(raw, threshold, y, x);
  });
}

}  // namespace
}  // namespace rgbw
