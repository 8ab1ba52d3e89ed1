// Reading an image at places that a smooth motion has moved, a vector of neighbours at a time.
#pragma once

#include "cpu/evidence_args.h"
#include "cpu/runtime.h"
#include "cpu/simd.h"

namespace rgbw {
namespace {

RGBW_INLINE Floats lane_numbers() {
  Floats numbers;
  for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = lane;
  return numbers;
}

// A grid's values at every pixel of one row of blocks.
class GridBand {
 public:
  static int64_t floats_needed(int width) { return 3 * line_length(width); }

  GridBand(const float* grid, int height, int width, int block_row, float* memory)
      : lines_(memory), length_(line_length(width)) {
    const int rows = divide_up(height, kBlock), columns = divide_up(width, kBlock);
    for (int line = 0; line < 3; ++line) {
      const int64_t row = smaller(larger(block_row + line - 1, 0), rows - 1);
      widen_row(grid + row * columns, columns, lines_ + line * length_);
    }
  }

  // `y` counts from the top of the band.
  __attribute__((always_inline)) Floats at(int y, int x) const {
    const float offset = (y + 0.5f) / kBlock - 0.5f;
    const float* own = lines_ + length_ + kBlock / 2 + x;
    const Floats other = load(offset < 0 ? own - length_ : own + length_);
    return load(own) + __builtin_fabsf(offset) * (other - load(own));
  }

 private:
  static int64_t line_length(int width) { return width + 3 * kBlock + kLanes; }

  // The line begins half a block before the first pixel.
  void widen_row(const float* values, int columns, float* line) const {
    for (int gap = 0; (gap + 1) * kBlock <= length_; ++gap) {
      const float left = values[smaller(larger(gap - 1, 0), columns - 1)];
      const float step = (values[smaller(gap, columns - 1)] - left) / kBlock;
      for (int n = 0; n < kBlock; ++n) line[gap * kBlock + n] = left + (n + 0.5f) * step;
    }
  }

  float* const lines_;
  const int64_t length_;
};

// A motion along one axis, as whole pixels and a rest from 0 to 1.
struct Shift {
  static constexpr float kFarthest = 2047;
  Floats whole, rest;

  explicit Shift(Floats motion) {
    motion = smaller(larger(motion, broadcast(-kFarthest)), broadcast(kFarthest));
    const Floats cut = __builtin_convertvector(__builtin_convertvector(motion, Ints), Floats);
    whole = cut > motion ? cut - 1 : cut;
    rest = motion - whole;
  }
};

// Calls body(down, across, lanes) for each whole shift among the `wanted` lanes. Neighbours nearly
// always share one, so the body can use plain loads where a general warp would need gathers.
template <class Body>
RGBW_INLINE void for_whole_shifts(const Shift& down, const Shift& across, Ints wanted, Body body) {
  constexpr int kRange = 4096;  // its square is the most that a float counts exactly
  const Floats none = broadcast(-1.f);
  constexpr float kMiddle = kRange / 2;
  Floats keys = (down.whole + kMiddle) * float(kRange) + (across.whole + kMiddle);
  keys = wanted ? keys : none;
  for (float key; (key = largest_lane(keys)) >= 0; keys = keys == key ? none : keys) {
    body(int(key) / kRange - kRange / 2, int(key) % kRange - kRange / 2, keys == key);
  }
}

// Lanes beyond the ends of the row repeat its ends.
template <class T>
RGBW_INLINE Vector<T> load_clamped(const T* row, int first, int width) {
  if (__builtin_expect(first >= 0 && first + kLanes <= width, 1)) return load(row + first);
  Vector<T> values;
#pragma GCC unroll 1
  for (int lane = 0; lane < kLanes; ++lane) {
    values[lane] = row[smaller(larger(first + lane, 0), width - 1)];
  }
  return values;
}

// The weights of the pixels at -1, 0, 1 and 2 in Keys's cubic convolution, as PyTorch's bicubic
// mode has them, and the weights that give the slope.
struct CubicTaps {
  Floats value[4], slope[4];

  explicit CubicTaps(Floats t) {
    constexpr float a = -0.75f;
    const Floats u = 1 - t;
    value[0] = a * t * u * u, value[3] = a * u * t * t;
    value[1] = ((a + 2) * t - (a + 3)) * t * t + 1;
    value[2] = 1 - value[0] - value[1] - value[3];
    // The cubic's own slope ripples with t. Central differences do not.
    slope[0] = -0.5f * u, slope[1] = -0.5f * t, slope[2] = 0.5f * u, slope[3] = 0.5f * t;
  }
};

}  // namespace
}  // namespace rgbw
