// Coarse grids of values over an image, and the steps that look pixels up in them.
#pragma once

#include "cpu/kernels.h"
#include "cpu/simd.h"

namespace rgbw {
namespace {

// `count` pixels of an image's row y, from column x.
struct Span {
  int64_t y, x, height, width;
  int count;
};

// A step's (rows, columns, depth) table, whose outer nodes lie on the image's edges, along a span.
// It has two or more rows and columns.
class Grid {
 public:
  Grid(const PixelStep& step, Span span)
      : columns_(step.values[7]), depth_(step.values[8]), span_(span) {
    const int rows = step.values[6];
    const float down = (span.y + 0.5f) / span.height * (rows - 1);
    const int row = smaller(static_cast<int>(down), rows - 2);
    down_ = down - row, pitch_ = (columns_ - 1.f) / span.width;
    upper_ = step.table + int64_t{row} * columns_ * depth_;
  }

  int depth() const { return depth_; }

  // Entry `k` at the span's pixel `lane`.
  float at(int lane, int k) const {
    const float across = (span_.x + lane + 0.5f) * pitch_;
    const int column = smaller(static_cast<int>(across), columns_ - 2);
    const float *upper = upper_ + int64_t{column} * depth_ + k, *lower = upper + columns_ * depth_;
    const float left = upper[0] + down_ * (lower[0] - upper[0]);
    const float right = upper[depth_] + down_ * (lower[depth_] - upper[depth_]);
    return left + (across - column) * (right - left);
  }

  // Entry `k` at every pixel.
  Floats along(int k) const {
    const float first = at(0, k);
    Floats values = broadcast(first);
    const int last = span_.count - 1;
    if (last && last * pitch_ <= 1) {  // within about one cell, the values lie on a line
      const float slope = (at(last, k) - first) / last;
      for (int lane = 0; lane < kLanes; ++lane) values[lane] += slope * lane;
    } else {
      for (int lane = 1; lane <= last; ++lane) values[lane] = at(lane, k);
    }
    return values;
  }

 private:
  int columns_, depth_;
  Span span_;
  float down_, pitch_;
  const float* upper_;
};

// NaN becomes 0.
RGBW_INLINE Floats clamp_unit(Floats value) {
  return smaller(larger(value, Floats{}), Floats{} + 1);
}

// A gain for each pixel, from the entry that a weighted sum of its R, G, B, least and most picks.
RGBW_INLINE Floats table_gain(const PixelStep& step, Rgb<Floats> color, Span span) {
  const float* v = step.values;
  const Floats least = smaller(smaller(color.r, color.g), color.b);
  const Floats most = larger(larger(color.r, color.g), color.b);
  const Floats weight =
      clamp_unit(v[0] * color.r + v[1] * color.g + v[2] * color.b + v[3] * least + v[4] * most);
  const Grid grid(step, span);
  Floats gain{};
  for (int lane = 0; lane < span.count; ++lane) {
    const float place =
        (v[5] == 1 ? weight[lane] : __builtin_powf(weight[lane], v[5])) * grid.depth();
    const int last = grid.depth() - 1, k = smaller(static_cast<int>(place), last);
    const float below = grid.at(lane, k);
    gain[lane] = below + (place - k) * (grid.at(lane, smaller(k + 1, last)) - below);
  }
  return gain;
}

// Keys's cubic, for the four samples round a point `t` of the way from the second to the third.
RGBW_INLINE void cubic_weights(Floats t, Floats (&weights)[4]) {
  const Floats u = 1 - t;
  weights[0] = -0.5f * t * u * u, weights[3] = -0.5f * u * t * t;
  weights[1] = u + t * u * (1 - 1.5f * t), weights[2] = t + t * u * (1 - 1.5f * u);
}

// A dense plane at the span's pixels, moved by the grid's entries `k` (down) and `k + 1` (across).
RGBW_INLINE Floats read_moved(const float* plane, const Grid& grid, int k, Span span) {
  typedef float Four __attribute__((vector_size(16)));
  const Floats down = grid.along(k) + static_cast<float>(span.y);
  Floats across = grid.along(k + 1) + static_cast<float>(span.x);
  for (int lane = 0; lane < kLanes; ++lane) across[lane] += lane;
  const Floats y = smaller(larger(down, Floats{}), broadcast(span.height - 1.f));
  const Floats x = smaller(larger(across, Floats{}), broadcast(span.width - 1.f));
  const Ints row = __builtin_convertvector(y, Ints), column = __builtin_convertvector(x, Ints);
  Floats by_row[4], by_column[4], sums[4] = {};
  cubic_weights(y - __builtin_convertvector(row, Floats), by_row);
  cubic_weights(x - __builtin_convertvector(column, Floats), by_column);
  const auto inside = [](int64_t place, int64_t size)
                          RGBW_LAMBDA { return larger<int64_t>(smaller(place, size - 1), 0); };
  for (int lane = 0; lane < span.count; ++lane) {
    const int64_t left = column[lane] - 1;
    Four sum{};
    for (int i = 0; i < 4; ++i) {
      const float* line = plane + inside(row[lane] - 1 + i, span.height) * span.width;
      Four samples;
      if (left >= 0 && left + 4 <= span.width) {
        std::memcpy(&samples, line + left, sizeof samples);
      } else {
        for (int j = 0; j < 4; ++j) samples[j] = line[inside(left + j, span.width)];
      }
      sum += by_row[i][lane] * samples;
    }
    for (int j = 0; j < 4; ++j) sums[j][lane] = sum[j];
  }
  return by_column[0] * sums[0] + by_column[1] * sums[1] + by_column[2] * sums[2] +
         by_column[3] * sums[3];
}

}  // namespace
}  // namespace rgbw
