// Whole-frame passes of the sensor corrections. cpu/correction_args.h says what each computes.
#pragma once

#include "cpu/correction_args.h"
#include "cpu/row_window.h"
#include "cpu/runtime.h"
#include "cpu/simd.h"

namespace rgbw {
namespace {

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
    const Scratch<float> memory(2 * raw.width);
    float *upper = memory, *lower = memory + raw.width;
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
      if (down.first != stretched) {
        std::swap(upper, lower);
        if (y == begin) stretch(down.first, upper);
        stretch(down.second, lower);
        stretched = down.first;
      }
      for_vectors(0, raw.width, [&](int64_t x, int count) RGBW_LAMBDA {
        __builtin_prefetch(raw.samples + y * raw.width + x + 64 * kLanes);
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
