// Single-channel images in scratch memory, and the filters that the network's features need.
#pragma once

#include "cpu/runtime.h"
#include "cpu/simd.h"

namespace rgbw {
namespace {

// Hands out aligned parts of one block. With no block, it only counts what would be needed.
struct Arena {
  float* memory = nullptr;
  int64_t used = 0;

  float* take(int64_t count) {
    float* part = memory ? memory + used : nullptr;
    used += divide_up(count, 16) * 16;
    return part;
  }
};

// Whole vectors may be read and written past the end of a row. The edges repeat outwards: always
// above and below, and to the sides after `repeat_edges`.
struct Plane {
  static constexpr int kMargin = 16;
  int height = 0, width = 0;
  int64_t stride = 0;
  float* memory = nullptr;

  Plane() = default;
  Plane(int rows, int columns, Arena& arena)
      : height(rows),
        width(columns),
        stride(spaced(columns + 3 * kMargin)),
        memory(arena.take(rows * stride + kMargin)) {}

  float* row(int y) const { return memory + smaller(larger(y, 0), height - 1) * stride + kMargin; }
  Floats at(int y, int x) const { return load(row(y) + x); }
  void set(int y, int x, Floats value) const { store(row(y) + x, value); }

  void repeat_edges(int y) const {
    float* line = row(y);
    const float first = line[0], last = line[width - 1];
    for (int n = 0; n < kMargin; ++n) line[-1 - n] = first, line[width + n] = last;
  }

  // Bilinear enlargement by 2, at the pixel (2y + dy, 2x + dx).
  Floats enlarged(int y, int x, int dy, int dx) const {
    const float *near = row(y) + x, *far = row(y + 2 * dy - 1) + x;
    const int side = 2 * dx - 1;
    return 0.75f * (0.75f * load(near) + 0.25f * load(near + side)) +
           0.25f * (0.75f * load(far) + 0.25f * load(far + side));
  }
};

template <int kCount>
struct Planes {
  Plane planes[kCount];
  Planes(int rows, int columns, Arena& arena) {
    for (Plane& plane : planes) plane = Plane(rows, columns, arena);
  }
  const Plane& operator[](int number) const { return planes[number]; }
};

// A Gaussian blur, row by row, as `gaussian_blur` in rgbw_isp/nn/filters.py defines it.
template <int kReach>
class Blur {
 public:
  explicit Blur(float sigma) {
    float sum = 0;
    for (int n = -kReach; n <= kReach; ++n) {
      sum += taps_[n + kReach] = __builtin_expf(-0.5f * n * n / (sigma * sigma));
    }
    for (float& tap : taps_) tap /= sum;
  }

  // Blurs row `y` of `source` downwards into the one-row `line`, which `at` then blurs across.
  void prepare(const Plane& source, int y, const Plane& line) const {
    const float* rows[2 * kReach + 1];
    for (int n = -kReach; n <= kReach; ++n) rows[n + kReach] = source.row(y + n);
    for (int x = 0; x < source.width; x += kLanes) {
      Floats sum{};
      for (int n = 0; n <= 2 * kReach; ++n) sum += taps_[n] * load(rows[n] + x);
      line.set(0, x, sum);
    }
    line.repeat_edges(0);
  }

  Floats at(const Plane& line, int x) const {
    Floats sum{};
    for (int n = -kReach; n <= kReach; ++n) sum += taps_[n + kReach] * line.at(0, x + n);
    return sum;
  }

 private:
  float taps_[2 * kReach + 1];
};

template <int kHalf>
struct Alternate {
  static constexpr int from(int lane) { return (kHalf * kLanes + lane) / 2 + lane % 2 * kLanes; }
};

// The means of 2x2 cells.
inline void halve(const Plane& source, const Plane& target) {
  for (int y = 0; y < target.height; ++y) {
    for (int x = 0; x < target.width; x += kLanes) {
      const Floats first = source.at(2 * y, 2 * x) + source.at(2 * y + 1, 2 * x);
      const Floats second = source.at(2 * y, 2 * x + kLanes) + source.at(2 * y + 1, 2 * x + kLanes);
      const Floats sum =
          shuffle<EverySecond<0>>(first, second) + shuffle<EverySecond<1>>(first, second);
      target.set(y, x, 0.25f * sum);
    }
  }
}

// Writes row `y` of the source's bilinear enlargement by 2.
inline void enlarge_row(const Plane& source, int y, float* target) {
  for (int x = 0; x < source.width; x += kLanes) {
    const Floats even = source.enlarged(y / 2, x, y % 2, 0),
                 odd = source.enlarged(y / 2, x, y % 2, 1);
    store(target + 2 * x, shuffle<Alternate<0>>(even, odd));
    store(target + 2 * x + kLanes, shuffle<Alternate<1>>(even, odd));
  }
}

}  // namespace
}  // namespace rgbw
