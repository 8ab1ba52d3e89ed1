// The native networks, from samples to colours: the demosaicer, the upsampler and the merger.
#pragma once

#include "cpu/burst_features.h"
#include "cpu/features.h"
#include "cpu/trunk.h"

namespace rgbw {
namespace {

// Adds a share of each colour to the output.
class ColorBack {
 public:
  static constexpr bool kRefines = false;

  ColorBack(const NetworkArgs& args, Arena&) : args_(args) {}

  void take(int y, int x, const Cell4* evidence, const Cell4* detail) const {
    const int64_t down = args_.rgb_row, across = args_.rgb_column;
    float* cell = args_.rgb + (2 * y - args_.top) * down + (2 * x - args_.left) * across;
    for (int c = 0; c < 3; ++c, cell += args_.rgb_plane) {
      Cell4 color = args_.share * (evidence[kBase + c] + evidence[kContrast] * detail[c]);
      if (args_.adds) color += Cell4{cell[0], cell[across], cell[down], cell[down + across]};
      cell[0] = color[0], cell[across] = color[1];
      cell[down] = color[2], cell[down + across] = color[3];
    }
  }

 private:
  const NetworkArgs& args_;
};

// Colours on a grid twice as fine, in dense rows. `Upsampler` in rgbw_isp/nn is its plain twin.
class FineBack {
 public:
  static constexpr bool kRefines = true;
  static constexpr int kFineValues = 3 * 4 * 4;

  FineBack(const NetworkArgs& args, Arena& arena)
      : args_(args),
        color_(args.height, args.width, arena),
        detail_(args.height, args.width, arena),
        contrast_(args.height, args.width, arena) {}

  void take(int y, int x, const Cell4* evidence, const Cell4* detail) const {
    const auto put = [&](const Plane& plane, Cell4 values) RGBW_LAMBDA {
      for (int site = 0; site < 4; ++site) {
        plane.row(2 * y + site / 2)[2 * x + site % 2] = values[site];
      }
    };
    put(contrast_, evidence[kContrast]);
    for (int c = 0; c < 3; ++c) {
      put(color_[c], evidence[kBase + c] + evidence[kContrast] * detail[c]);
      put(detail_[c], detail[c]);
    }
  }

  // The output holds the fine detail until `finish`.
  void take_fine_row(int y, const float* values) const {
    for (int x = 0; x < args_.columns / 2; ++x) {
      for (int n = 0; n < 3 * 4; ++n, values += 4) {
        std::memcpy(output(n / 4, 4 * y + n % 4) + 4 * x, values, sizeof(Cell4));
      }
    }
  }

  // `sharpen` is a convolution's (12, 3, 3, 3) weights, and then its bias.
  void finish(const float* sharpen) const {
    const int top = args_.top, bottom = top + args_.rows;
    for (int y = larger(top - 1, 0); y < smaller(bottom + 1, args_.height); ++y) {
      contrast_.repeat_edges(y);
      for (int c = 0; c < 3; ++c) color_[c].repeat_edges(y), detail_[c].repeat_edges(y);
    }
    for (int y = top; y < bottom; ++y) {
      for (int x = 0; x < args_.columns; x += kLanes) finish_pixels(y, x, sharpen);
    }
  }

 private:
  float* output(int c, int fine_y) const {
    return args_.rgb + c * args_.rgb_plane + (fine_y - 2 * args_.top) * args_.rgb_row;
  }

  void finish_pixels(int y, int offset, const float* sharpen) const {
    const int x = args_.left + offset;
    const size_t bytes = 2 * smaller(kLanes, args_.columns - offset) * sizeof(float);
    Floats sharpened[12];
    for (int n = 0; n < 12; ++n) sharpened[n] = broadcast(sharpen[12 * 27 + n]);
    for (int tap = 0; tap < 27; ++tap) {
      const Floats value = detail_[tap / 9].at(y + tap / 3 % 3 - 1, x + tap % 3 - 1);
      for (int n = 0; n < 12; ++n) sharpened[n] += sharpen[27 * n + tap] * value;
    }
    for (int n = 0; n < 6; ++n) {
      const int c = n / 2, dy = n % 2;
      float pixels[2 * kLanes] = {}, *target = output(c, 2 * y + dy) + 2 * offset;
      std::memcpy(pixels, target, bytes);
      const auto color = [&](int dx) RGBW_LAMBDA {
        const Floats fine = load_site(pixels, dx) + sharpened[2 * n + dx];
        return color_[c].enlarged(y, x, dy, dx) + contrast_.enlarged(y, x, dy, dx) * fine;
      };
      const Floats even = color(0), odd = color(1);
      store(pixels, shuffle<Alternate<0>>(even, odd));
      store(pixels + kLanes, shuffle<Alternate<1>>(even, odd));
      std::memcpy(target, pixels, bytes);
    }
  }

  const NetworkArgs& args_;
  const Planes<3> color_, detail_;
  const Plane contrast_;
};

void run_network(const NetworkArgs& args) {
  if (args.sums) return run_trunk<BurstFront, ColorBack>(args);
  if (args.upsamples) return run_trunk<SiteFront, FineBack>(args);
  run_trunk<SiteFront, ColorBack>(args);
}

}  // namespace
}  // namespace rgbw
