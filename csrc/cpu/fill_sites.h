// Filling in sites that hold no usable sample, for any CFA.
#pragma once

#include <cstring>

#include "cpu/correction_args.h"
#include "cpu/runtime.h"

namespace rgbw {
namespace {

// Calls visit(x) at the marked places of a row.
template <class Visit>
RGBW_INLINE void for_marked(const bool* row, int64_t width, Visit visit) {
  for (int64_t x = 0; x < width; ++x) {
    const void* next = row[x] ? row + x : std::memchr(row + x, 1, width - x);
    if (!next) break;
    visit(x = static_cast<const bool*>(next) - row);
  }
}

// Calls visit(site, squared distance) around (y, x).
template <class Visit>
RGBW_INLINE void for_neighbours(const RawImage& raw, int64_t y, int64_t x, int reach, Visit visit) {
  for (int64_t i = larger<int64_t>(y - reach, 0); i <= smaller(y + reach, raw.height - 1); ++i) {
    for (int64_t j = larger<int64_t>(x - reach, 0); j <= smaller(x + reach, raw.width - 1); ++j) {
      const int distance = (i - y) * (i - y) + (j - x) * (j - x);
      if (distance) visit(i * raw.width + j, distance);
    }
  }
}

// What the site would record of the colour that best explains its unmasked neighbours.
float predict_site(const RawImage& raw, const bool* mask, int64_t y, int64_t x) {
  float weights[kMaxFilters] = {}, sums[kMaxFilters] = {}, total = 0;
  for_neighbours(raw, y, x, 3, [&](int64_t site, int distance) {
    if (mask[site]) return;
    const float weight = 1.f / (distance * distance);
    weights[raw.indices[site]] += weight, sums[raw.indices[site]] += weight * raw.samples[site];
    total += weight;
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
    for_marked(mask + y * raw.width, raw.width,
               [&](int64_t x) { raw.samples[y * raw.width + x] = predict_site(raw, mask, y, x); });
  });
}

}  // namespace
}  // namespace rgbw
