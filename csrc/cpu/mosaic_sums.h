// Sums over a mosaic's cells and lines, for the estimators. See cpu/correction_args.h.
#pragma once

#include "cpu/correction_args.h"
#include "cpu/row_window.h"
#include "cpu/runtime.h"
#include "cpu/simd.h"

namespace rgbw {
namespace {

// Works on one row of cells at a time: it sums down the columns, and then across each cell.
template <bool kIsGuided>
class CellSums {
 public:
  explicit CellSums(const CellArgs& args)
      : args_(args),
        raw_(args.raw),
        stride_(spaced(raw_.width + kLanes + args.side)),
        sums_(raw_.filters * kKinds * stride_),
        guide_(raw_, args.guide, __builtin_inff()) {}

  void run(int64_t band) {
    std::memset(sums_, 0, raw_.filters * kKinds * stride_ * sizeof(float));
    const int64_t end = smaller((band + 1) * args_.side, raw_.height);
    for (int64_t y = band * args_.side; y < end; ++y) add_row(y);
    for (int64_t cell = 0; cell * args_.side < raw_.width; ++cell) write_cell(band, cell);
  }

 private:
  // A site is "guided" if it is of the guide filter or touches a site of it.
  enum Kind { kSites, kSamples, kGuided, kGuide };
  static constexpr int kKinds = kIsGuided ? 4 : 2;

  float* sums(int filter, Kind kind) const { return sums_ + (filter * kKinds + kind) * stride_; }

  void add_row(int64_t y) {
    const int guide = args_.guide;
    const int64_t width = raw_.width;
    if (kIsGuided) guide_.move_to(y);
    for_vectors(0, width, [&](int64_t x, int count) RGBW_LAMBDA {
      const Ints index = widen(load(raw_.indices + y * width + x, count));
      const Floats given = load(raw_.samples + y * width + x, count), one = broadcast(1.f);
      const Floats weight = guide_.weight(x);
      const Floats detail = index == guide ? given : guide_.sum(x) / larger(weight, one);
      const Floats terms[] = {one, given < args_.high ? given : broadcast(__builtin_nanf("")),
                              index == guide ? one : smaller(weight, one), detail};
      for (int k = 0; k < raw_.filters; ++k) {
#pragma GCC unroll 4
        for (int kind = 0; kind < kKinds; ++kind) {
          float* sum = sums(k, Kind(kind)) + x;
          store(sum, load(sum) + (index == k ? terms[kind] : Floats{}), count);
        }
      }
    });
  }

  void write_cell(int64_t band, int64_t cell) const {
    float totals[kMaxFilters][4], guided = 0, guide = 0;
    for (int k = 0; k < raw_.filters; ++k) {
      for (int kind = 0; kind < kKinds; ++kind) {
        const float* first = sums(k, Kind(kind)) + cell * args_.side;
        float total = 0;
        for (int x = 0; x < args_.side; ++x) total += first[x];
        totals[k][kind] = total;
      }
      if (kIsGuided) guided += totals[k][kGuided], guide += totals[k][kGuide];
    }
    const int64_t rows = divide_up(raw_.height, args_.side),
                  columns = divide_up(raw_.width, args_.side);
    const float whole = guided ? larger(guide / guided, 0.f) : 0;
    // In the dark the guide's detail is noise, so it fades out there.
    const float floor = guided ? 3 * __builtin_sqrtf(raw_.noise[2 * args_.guide]) + 1e-4f : 0;
    for (int k = 0; k < raw_.filters; ++k) {
      const float* total = totals[k];
      float mean = total[kSamples] / total[kSites];
      if (kIsGuided && total[kGuided])
        mean *= (whole + floor) / (larger(total[kGuide] / total[kGuided], 0.f) + floor);
      args_.means[(k * rows + band) * columns + cell] = mean;
    }
  }

  const CellArgs args_;
  const RawImage raw_;
  const int64_t stride_;
  const Scratch<float> sums_;
  GuideWindow guide_;
};

void run_cell_means(const CellArgs& args, int threads) {
  const int64_t bands = divide_up(args.raw.height, args.side);
  parallel_shares(bands, threads, [&](int, int64_t begin, int64_t end) {
    const auto run = [=](auto&& cells) {
      for (int64_t band = begin; band < end; ++band) cells.run(band);
    };
    args.guide >= 0 ? run(CellSums<true>(args)) : run(CellSums<false>(args));
  });
}

template <int kDistance = kLanes / 2>
RGBW_INLINE float lane_total(Floats value) {
  value += shuffle<Swapped<kDistance>>(value, value);
  if constexpr (kDistance > 1) return lane_total<kDistance / 2>(value);
  return value[0];
}

// One filter's count, sum and sum of squares, lane by lane.
struct LaneMoments {
  Floats values[3] = {};

  RGBW_LAMBDA void add(const RawImage& raw, int filter, int64_t site, int count) {
    Ints own = widen(load(raw.indices + site, count)) == filter;
    for (int lane = count; lane < kLanes; ++lane) own[lane] = 0;
    const Floats sample = own ? load(raw.samples + site, count) : Floats{};
    values[0] += own ? broadcast(1.f) : Floats{}, values[1] += sample, values[2] += sample * sample;
  }
};

void run_line_moments(const LineArgs& args, int threads) {
  const RawImage raw = args.raw;
  const int64_t lines = args.down ? raw.width : raw.height;
  const auto target = [&](int filter, int power, int64_t segment) {
    return args.moments + ((3 * filter + power) * args.segments + segment) * lines;
  };
  const auto sum_columns = [&](int64_t segment) {
    const int64_t first = args.starts[segment] * raw.width;
    for_vectors(0, raw.width, [&](int64_t x, int count) RGBW_LAMBDA {
      for (int k = 0; k < raw.filters; ++k) {
        LaneMoments sums;
        for (int y = 0; y < args.length; ++y) sums.add(raw, k, first + y * raw.width + x, count);
        for (int n = 0; n < 3; ++n) store(target(k, n, segment) + x, sums.values[n], count);
      }
    });
  };
  const auto sum_row = [&](int64_t y) {
    for (int segment = 0; segment < args.segments; ++segment) {
      const int64_t first = y * raw.width + args.starts[segment];
      for (int k = 0; k < raw.filters; ++k) {
        LaneMoments sums;
        for_vectors(first, first + args.length,
                    [&](int64_t site, int count) RGBW_LAMBDA { sums.add(raw, k, site, count); });
        for (int n = 0; n < 3; ++n) target(k, n, segment)[y] = lane_total(sums.values[n]);
      }
    }
  };
  if (args.down) {
    parallel_for(args.segments, threads, sum_columns);
  } else {
    parallel_for(raw.height, threads, sum_row);
  }
}

}  // namespace
}  // namespace rgbw
