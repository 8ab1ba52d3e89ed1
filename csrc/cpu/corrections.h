// Whole-frame passes of the sensor corrections. cpu/correction_args.h says what each computes.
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
      : height_(height), width_(width), stride_(spaced(width + kLanes + 2)), memory_(3 * stride_) {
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
  float* slot(int64_t row) const { return memory_ + (row + 3) % 3 * stride_ + 1; }

  const int64_t height_, width_, stride_;
  const Scratch<float> memory_;
  int64_t centre_ = -2;
};

void run_correct_readout(const ReadoutArgs& given, int threads) {
  parallel_shares(given.height, threads, [&](int, int64_t begin, int64_t end) {
    const ReadoutArgs args = given;
    RowWindow even(args.height, args.width);
    for (int64_t y = begin; y < end; ++y) {
      even.move_to(y, [&](int64_t row, float* target) {
        const float* samples = args.samples + row * args.width;
        const float* gains = args.gains + row % args.period * args.width;
        for (int64_t x = 0; x < args.width; ++x) target[x] = samples[x] * gains[x];
      });
      const float *above = even.row(-1), *here = even.row(0), *below = even.row(1);
      const float row_offset = args.row_offsets[y];
      for_vectors(0, args.width, [&](int64_t x, int count) RGBW_LAMBDA {
        const Floats own = load(here + x), given = load(args.samples + y * args.width + x, count);
        const Floats around =
            load(above + x) + load(below + x) + load(here + x - 1) + load(here + x + 1);
        const Floats offset = row_offset + load(args.column_offsets + x, count);
        const Floats corrected = own + args.crosstalk * (4 * own - around) - offset;
        store(args.output + y * args.width + x, given < args.high ? corrected : given, count);
      });
    }
  });
}

// Works on one row of cells at a time: it sums down the columns, and then across each cell.
class CellSums {
 public:
  explicit CellSums(const CellArgs& args)
      : args_(args),
        raw_(args.raw),
        stride_(spaced(raw_.width + kLanes + args.side)),
        sums_(raw_.filters * kKinds * stride_),
        guide_samples_(raw_.height, raw_.width),
        guide_sites_(raw_.height, raw_.width) {}

  void run(int64_t band) {
    std::memset(sums_, 0, raw_.filters * kKinds * stride_ * sizeof(float));
    const int64_t end = smaller((band + 1) * args_.side, raw_.height);
    for (int64_t y = band * args_.side; y < end; ++y) add_row(y);
    for (int64_t cell = 0; cell * args_.side < raw_.width; ++cell) write_cell(band, cell);
  }

 private:
  // A site is "guided" if it is of the guide filter or touches a site of it.
  enum Kind { kSites, kSamples, kGuided, kGuide, kKinds };

  float* sums(int filter, Kind kind) const { return sums_ + (filter * kKinds + kind) * stride_; }

  // Weights of 4 beside a site and 1 at its corners.
  static RGBW_LAMBDA Floats around(const RowWindow& rows, int64_t x) {
    const float *above = rows.row(-1) + x, *here = rows.row(0) + x, *below = rows.row(1) + x;
    return 4 * (load(above) + load(below) + load(here - 1) + load(here + 1)) + load(above - 1) +
           load(above + 1) + load(below - 1) + load(below + 1);
  }

  void add_row(int64_t y) {
    const int guide = args_.guide;
    const int64_t width = raw_.width;
    const auto at_guide_sites = [&](auto value) {
      return [=, this_raw = raw_](int64_t row, float* target) {
        for_vectors(0, width, [&](int64_t x, int count) RGBW_LAMBDA {
          const Ints index = widen(load(this_raw.indices + row * width + x, count));
          const Floats sample = load(this_raw.samples + row * width + x, count);
          store(target + x, index == guide ? value(sample) : Floats{}, count);
        });
      };
    };
    guide_samples_.move_to(y, at_guide_sites([](Floats sample) RGBW_LAMBDA { return sample; }));
    guide_sites_.move_to(y, at_guide_sites([](Floats) RGBW_LAMBDA { return broadcast(1.f); }));
    for_vectors(0, width, [&](int64_t x, int count) RGBW_LAMBDA {
      const Ints index = widen(load(raw_.indices + y * width + x, count));
      const Floats given = load(raw_.samples + y * width + x, count), one = broadcast(1.f);
      const Floats weight = around(guide_sites_, x);
      const Floats detail =
          index == guide ? given : around(guide_samples_, x) / larger(weight, one);
      const Floats terms[kKinds] = {one, given < args_.high ? given : broadcast(__builtin_nanf("")),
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
    float totals[kMaxFilters][kKinds], guided = 0, guide = 0;
    for (int k = 0; k < raw_.filters; ++k) {
      for (int kind = 0; kind < kKinds; ++kind) {
        const float* first = sums(k, Kind(kind)) + cell * args_.side;
        float total = 0;
        for (int x = 0; x < args_.side; ++x) total += first[x];
        totals[k][kind] = total;
      }
      guided += totals[k][kGuided], guide += totals[k][kGuide];
    }
    const int64_t rows = divide_up(raw_.height, args_.side),
                  columns = divide_up(raw_.width, args_.side);
    const float whole = guided ? larger(guide / guided, 0.f) : 0;
    // In the dark the guide's detail is noise, so it fades out there.
    const float floor = guided ? 3 * __builtin_sqrtf(raw_.noise[2 * args_.guide]) + 1e-4f : 0;
    for (int k = 0; k < raw_.filters; ++k) {
      const float* total = totals[k];
      float mean = total[kSamples] / total[kSites];
      if (total[kGuided])
        mean *= (whole + floor) / (larger(total[kGuide] / total[kGuided], 0.f) + floor);
      args_.means[(k * rows + band) * columns + cell] = mean;
    }
  }

  const CellArgs args_;
  const RawImage raw_;
  const int64_t stride_;
  const Scratch<float> sums_;
  RowWindow guide_samples_, guide_sites_;
};

void run_cell_means(const CellArgs& args, int threads) {
  parallel_shares(divide_up(args.raw.height, args.side), threads,
                  [&](int, int64_t begin, int64_t end) {
                    CellSums cells(args);
                    for (int64_t band = begin; band < end; ++band) cells.run(band);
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

void run_blur(const BlurArgs& given, int threads) {
  parallel_shares(given.height, threads, [&](int, int64_t begin, int64_t end) {
    const BlurArgs args = given;
    const int64_t size = args.width + 2 * args.reach + kLanes;
    const Scratch<float> memory(size);
    std::memset(memory, 0, size * sizeof(float));
    float* line = memory + args.reach;
    for (int64_t y = begin; y < end; ++y) {
      const int first = -smaller<int64_t>(args.reach, y),
                last = smaller<int64_t>(args.reach, args.height - 1 - y);
      for_vectors(0, args.width, [&](int64_t x, int count) RGBW_LAMBDA {
        Floats sum{};
        for (int i = first; i <= last; ++i) {
          sum += args.taps[i < 0 ? -i : i] * load(args.input + (y + i) * args.width + x, count);
        }
        store(line + x, sum, count);
      });
      for_vectors(0, args.width, [&](int64_t x, int count) RGBW_LAMBDA {
        Floats sum = args.taps[0] * load(line + x);
        for (int i = 1; i <= args.reach; ++i)
          sum += args.taps[i] * (load(line + x - i) + load(line + x + i));
        store(args.output + y * args.width + x, sum, count);
      });
    }
  });
}

// The two cells between whose centres a row or column lies, and the second one's share.
struct Between {
  Between(int64_t position, int side, int64_t cells) {
    const double place = larger((position + 0.5) / side - 0.5, 0.0);
    first = static_cast<int64_t>(place), second = smaller(first + 1, cells - 1);
    share = static_cast<float>(place - first);
  }

  int64_t first, second;
  float share;
};

void run_rescale_filter(const RescaleArgs& args, int threads) {
  const RawImage raw = args.raw;
  const int64_t rows = divide_up(raw.height, args.side), columns = divide_up(raw.width, args.side);
  parallel_shares(raw.height, threads, [&](int, int64_t begin, int64_t end) {
    const Scratch<float> upper(raw.width), lower(raw.width);
    const Scratch<Between> across(raw.width);
    for (int64_t x = 0; x < raw.width; ++x) new (across + x) Between(x, args.side, columns);
    const auto stretch = [&](int64_t row, float* target) {
      const float* gains = args.gains + row * columns;
      for (int64_t x = 0; x < raw.width; ++x) {
        const Between& at = across[x];
        target[x] = gains[at.first] + at.share * (gains[at.second] - gains[at.first]);
      }
    };
    for (int64_t y = begin, stretched = -1; y < end; ++y) {
      const Between down(y, args.side, rows);
      if (down.first != stretched)
        stretch(stretched = down.first, upper), stretch(down.second, lower);
      for_vectors(0, raw.width, [&](int64_t x, int count) RGBW_LAMBDA {
        const Floats above = load(upper + x, count), below = load(lower + x, count);
        const Floats sample = load(raw.samples + y * raw.width + x, count);
        const Floats scaled = (sample - args.offset) * (above + down.share * (below - above));
        const Ints index = widen(load(raw.indices + y * raw.width + x, count));
        store(args.output + y * raw.width + x, index == args.filter ? scaled : sample, count);
      });
    }
  });
}

}  // namespace
}  // namespace rgbw
