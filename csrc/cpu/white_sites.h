// Kernels for W sites that are mismatched or saturated. See cpu/correction_args.h.
#pragma once

#include "cpu/correction_args.h"
#include "cpu/fill_sites.h"
#include "cpu/row_window.h"
#include "cpu/runtime.h"
#include "cpu/simd.h"

namespace rgbw {
namespace {

// Moves down the rows of cells. Each is summed and blurred across, into a ring that holds the rows
// which the blur down needs. A filter has two sums: of its own samples, and of the guide's there.
class GuideRatios {
 public:
  explicit GuideRatios(const RatioArgs& args)
      : args_(args),
        raw_(args.raw),
        rows_(divide_up(raw_.height, args.side)),
        columns_(divide_up(raw_.width, args.side)),
        ring_rows_(2 * args.reach + 1),
        margin_(divide_up(args.reach, kLanes) * kLanes),
        line_size_(spaced(raw_.width + 4 * kLanes + 2 * margin_ + args.side)),
        ring_size_(spaced(columns_ + kLanes)),
        lines_(2 * raw_.filters * line_size_),
        ring_(2 * raw_.filters * ring_rows_ * ring_size_),
        guide_(raw_, args.guide, args.high) {
    for (int k = 0; k < raw_.filters; ++k) {
      bool is_used = false;
      for (int n = 0; n < args.outputs; ++n) is_used |= args.mix[n * raw_.filters + k] != 0;
      if (is_used) used_[used_count_++] = k;
    }
  }

  void run(int64_t begin, int64_t end) {
    for (int64_t row = begin - args_.reach; row < end + args_.reach; ++row) {
      std::memset(lines_, 0, 2 * used_count_ * line_size_ * sizeof(float));
      const int64_t last = smaller((row + 1) * args_.side, raw_.height);
      for (int64_t y = larger<int64_t>(row * args_.side, 0); y < last; ++y) add_sites(y);
      for (int sum = 0; sum < 2 * used_count_; ++sum) blur_across(line(sum), ring(sum, row));
      if (row - args_.reach >= begin) write_row(row - args_.reach);
    }
  }

 private:
  float* line(int sum) const { return lines_ + sum * line_size_ + margin_; }
  float* ring(int sum, int64_t row) const {
    return ring_ + (sum * ring_rows_ + (row + ring_rows_) % ring_rows_) * ring_size_;
  }

  void add_sites(int64_t y) {
    guide_.move_to(y);
    const RatioArgs args = args_;
    float* const lines = line(0);
    const int64_t size = line_size_, first = y * raw_.width;
    for_vectors(0, raw_.width, [&](int64_t x, int count) RGBW_LAMBDA {
      const Floats sample = load(args.raw.samples + first + x, count);
      const Floats level = guide_.sum(x) / guide_.weight(x);  // NaN with no guide site, too
      const Ints index = widen(load(args.raw.indices + first + x, count));
      const Ints usable = (level == level) & (sample < args.high);
      const Floats own = usable ? sample + args.floor * args.prior : Floats{};
      const Floats guided = usable ? level + args.floor : Floats{};
      for (int n = 0; n < used_count_; ++n) {
        const Ints is_member = index == used_[n];
        float *owns = lines + 2 * n * size + x, *guides = owns + size;
        store(owns, load(owns) + (is_member ? own : Floats{}), count);
        store(guides, load(guides) + (is_member ? guided : Floats{}), count);
      }
    });
  }

  void blur_across(float* sums, float* target) const {
    int64_t length = raw_.width;
    for (int side = args_.side; side > 1; side /= 2) {
      const int64_t half = divide_up(length, 2);
      for (int64_t x = 0; x < half; x += kLanes) {
        const Floats a = load(sums + 2 * x), b = load(sums + 2 * x + kLanes);
        store(sums + x, shuffle<EverySecond<0>>(a, b) + shuffle<EverySecond<1>>(a, b));
      }
      std::memset(sums + half, 0, (length - half) * sizeof(float));
      length = half;
    }
    const float* taps = args_.taps;
    for (int64_t x = 0, reach = args_.reach; x < length; x += kLanes) {
      Floats sum = taps[0] * load(sums + x);
      for (int i = 1; i <= reach; ++i) sum += taps[i] * (load(sums + x - i) + load(sums + x + i));
      store(target + x, sum);
    }
  }

  void write_row(int64_t row) const {
    const RatioArgs args = args_;
    for (int sum = 0; sum < 2 * used_count_; ++sum) {
      float* const total = line(sum);
      for (int i = 0; i <= args.reach; ++i) {
        const float *above = ring(sum, row - i), *below = ring(sum, row + i);
        const float tap = i ? args.taps[i] : args.taps[0] / 2;
        for (int64_t x = 0, end = columns_; x < end; x += kLanes) {
          store(total + x,
                (i ? load(total + x) : Floats{}) + tap * (load(above + x) + load(below + x)));
        }
      }
    }
    const float least = 0.01f * args.floor;
    for (int output = 0; output < args.outputs; ++output) {
      const float* mix = args.mix + output * raw_.filters;
      float* target = args.ratios + (output * rows_ + row) * columns_;
      for_vectors(0, columns_, [&](int64_t x, int count) RGBW_LAMBDA {
        Floats mixed{};
        for (int n = 0; n < used_count_; ++n) {
          const Floats own = load(line(2 * n) + x), guided = load(line(2 * n + 1) + x);
          mixed += mix[used_[n]] * (own + least * args.prior) / (larger(guided, Floats{}) + least);
        }
        store(target + x, mixed, count);
      });
    }
  }

  const RatioArgs args_;
  const RawImage raw_;
  const int64_t rows_, columns_, ring_rows_, margin_, line_size_, ring_size_;
  const Scratch<float> lines_, ring_;
  GuideWindow guide_;
  int used_[kMaxFilters], used_count_ = 0;
};

void run_guide_ratios(const RatioArgs& args, int threads) {
  parallel_shares(divide_up(args.raw.height, args.side), threads,
                  [&](int, int64_t begin, int64_t end) { GuideRatios(args).run(begin, end); });
}

// The red, green and blue rows of the cells that row y of the mosaic crosses.
RGBW_INLINE Rgb<const float*> hue_rows(const SaturatedArgs& args, int64_t y) {
  const int64_t columns = divide_up(args.raw.width, args.side);
  const int64_t plane = divide_up(args.raw.height, args.side) * columns;
  const float* red = args.hues + y / args.side * columns;
  return {red, red + plane, red + 2 * plane};
}

void run_fill_saturated(const SaturatedArgs& args, int threads) {
  const RawImage raw = args.raw;
  parallel_for(raw.height, threads, [&](int64_t y) {
    const Rgb<const float*> hues = hue_rows(args, y);
    float seen[kMaxFilters];  // what each filter records of the cell's hue
    int64_t cell_end = 0;
    for_marked(args.saturated + y * raw.width, raw.width, [&](int64_t x) RGBW_LAMBDA {
      if (x >= cell_end) {
        const int64_t cell = x / args.side;
        cell_end = (cell + 1) * args.side;
        for (int k = 0; k < raw.filters; ++k) {
          const float* c = raw.responses + 3 * k;
          seen[k] = c[0] * hues.r[cell] + c[1] * hues.g[cell] + c[2] * hues.b[cell];
        }
      }
      float samples = 0, expected = 0;
      const auto add = [&](int64_t site, int distance) RGBW_LAMBDA {
        if (args.saturated[site]) return;
        const float weight = 1.f / (distance * distance * distance);
        samples += weight * raw.samples[site], expected += weight * seen[raw.indices[site]];
      };
      for_neighbours(raw, y, x, 1, add);
      if (expected <= 0) for_neighbours(raw, y, x, 3, add);
      const int64_t site = y * raw.width + x;
      if (expected > 0) {
        raw.samples[site] = larger(raw.samples[site], seen[raw.indices[site]] * samples / expected);
      }
    });
  });
}

void run_steady_hues(const SaturatedArgs& args, float tolerance, float* rgb, int threads) {
  constexpr int kReach = 2;
  constexpr float kShareForEach = 0.25f, kOtherColors = 0.1f;
  const RawImage raw = args.raw;
  FilterTable<float> weights[3] = {};
  for (int k = 0; k < raw.filters; ++k) {
    for (int c = 0; c < 3; ++c) weights[c].values[k] = raw.responses[3 * k + c] + kOtherColors;
  }
  const int64_t sites = raw.height * raw.width, size = spaced(raw.width + kLanes + 2 * kReach);
  parallel_shares(raw.height, threads, [&](int, int64_t begin, int64_t end) {
    const Scratch<float> memory(4 * size);
    std::memset(memory, 0, 4 * size * sizeof(float));
    float *counts = memory + kReach, *hues = memory + size;
    for (int64_t y = begin, stretched = -1; y < end; ++y) {
      const int64_t top = larger<int64_t>(y - kReach, 0),
                    bottom = smaller(y + kReach + 1, raw.height);
      const auto* marks = reinterpret_cast<const uint8_t*>(args.saturated) + top * raw.width;
      if (!std::memchr(marks, 1, (bottom - top) * raw.width)) continue;
      if (stretched != y / args.side) {
        stretched = y / args.side;
        const Rgb<const float*> cells = hue_rows(args, y);
        for (int64_t cell = 0, x = 0; x < raw.width; ++cell) {
          for (const int64_t last = smaller(x + args.side, raw.width); x < last; ++x) {
            hues[x] = cells.r[cell], hues[size + x] = cells.g[cell],
            hues[2 * size + x] = cells.b[cell];
          }
        }
      }
      for_vectors(0, raw.width, [&](int64_t x, int count) RGBW_LAMBDA {
        Ints sum{};
        for (int i = 0; i < bottom - top; ++i) sum += widen(load(marks + i * raw.width + x, count));
        store(counts + x, __builtin_convertvector(sum, Floats), count);
      });
      for_vectors(0, raw.width, [&](int64_t x, int count) RGBW_LAMBDA {
        Floats near{};
        for (int i = -kReach; i <= kReach; ++i) near += load(counts + x + i);
        if (!any_lane(near > 0)) return;
        const Ints index = widen(load(raw.indices + y * raw.width + x, count));
        float* pixels = rgb + y * raw.width + x;
        Floats color[3], hue[3], light{}, expected{}, distance{};
        for (int c = 0; c < 3; ++c) {
          const Floats weight = look_up(weights[c], index, raw.filters);
          color[c] = load(pixels + c * sites, count), hue[c] = load(hues + c * size + x);
          light += weight * color[c], expected += weight * hue[c];
        }
        Floats change[3];
        for (int c = 0; c < 3; ++c) {
          change[c] = hue[c] * (light / expected) - color[c];
          distance += change[c] * change[c] * (1 / (tolerance * tolerance));
        }
        const Floats share =
            smaller(kShareForEach * near, broadcast(1.f)) / (1 + distance * distance);
        for (int c = 0; c < 3; ++c) store(pixels + c * sites, color[c] + share * change[c], count);
      });
    }
  });
}

}  // namespace
}  // namespace rgbw
