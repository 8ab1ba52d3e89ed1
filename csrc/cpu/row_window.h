// The rows around one row of a plane, for kernels that look at a site's eight neighbours.
#pragma once

#include "cpu/correction_args.h"
#include "cpu/runtime.h"
#include "cpu/simd.h"

namespace rgbw {
namespace {

// Three rows that move down a plane, each with one more value at either end. The plane is mirrored
// at its edges.
class RowWindow {
 public:
  RowWindow(int64_t height, int64_t width)
      : height_(height),
        width_(width),
        stride_(spaced(width + 2 * kLanes + 1)),
        memory_(3 * stride_) {
    std::memset(memory_, 0, 3 * stride_ * sizeof(float));
  }

  // Centres it on row y. `fill(row, target)` writes those of the plane's rows that it lacks.
  template <class Fill>
  RGBW_LAMBDA void move_to(int64_t y, Fill fill) {
    for (int64_t row = y == centre_ + 1 ? y + 1 : y - 1; row <= y + 1; ++row) {
      float* target = slot(row);
      const int64_t mirrored = row < 0 ? 1 : row < height_ ? row : height_ - 2;
      fill(larger<int64_t>(smaller(mirrored, height_ - 1), 0), target);
      target[-1] = target[width_ > 1], target[width_] = target[larger<int64_t>(width_ - 2, 0)];
    }
    centre_ = y;
  }

  const float* row(int down) const { return slot(centre_ + down); }

 private:
  float* slot(int64_t row) const { return memory_ + (row + 3) % 3 * stride_ + kLanes; }

  const int64_t height_, width_, stride_;
  const Scratch<float> memory_;
  int64_t centre_ = -2;
};

// The sites of one filter, the guide, around each site of a row.
class GuideWindow {
 public:
  // Samples from `high` up become NaN.
  GuideWindow(const RawImage& raw, int guide, float high)
      : raw_(raw),
        guide_(guide),
        high_(high),
        samples_(raw.height, raw.width),
        sites_(raw.height, raw.width) {}

  RGBW_LAMBDA void move_to(int64_t y) {
    const auto at_guide_sites = [this](auto value) {
      return [raw = raw_, guide = guide_, value](int64_t row, float* target) {
        for_vectors(0, raw.width, [&](int64_t x, int count) RGBW_LAMBDA {
          __builtin_prefetch(raw.samples + row * raw.width + x + 64 * kLanes);
          const Ints index = widen(load(raw.indices + row * raw.width + x, count));
          const Floats sample = load(raw.samples + row * raw.width + x, count);
          store(target + x, index == guide ? value(sample) : Floats{}, count);
        });
      };
    };
    samples_.move_to(y, at_guide_sites([high = high_](Floats sample) RGBW_LAMBDA {
                       return sample < high ? sample : broadcast(__builtin_nanf(""));
                     }));
    sites_.move_to(y, at_guide_sites([](Floats) RGBW_LAMBDA { return broadcast(1.f); }));
  }

  // Of the guide sites that touch each site: their total weight, and their weighted samples' sum.
  RGBW_LAMBDA Floats weight(int64_t x) const { return around(sites_, x); }
  RGBW_LAMBDA Floats sum(int64_t x) const { return around(samples_, x); }

 private:
  // Weights of 4 beside a site and 1 at its corners.
  static RGBW_LAMBDA Floats around(const RowWindow& rows, int64_t x) {
    const float *above = rows.row(-1) + x, *here = rows.row(0) + x, *below = rows.row(1) + x;
    return 4 * (load(above) + load(below) + load(here - 1) + load(here + 1)) + load(above - 1) +
           load(above + 1) + load(below - 1) + load(below + 1);
  }

  const RawImage raw_;
  const int guide_;
  const float high_;
  RowWindow samples_, sites_;
};

}  // namespace
}  // namespace rgbw
