// What one frame of a burst says about an estimate of the picture. rgbw_isp/ops/evidence.py is the
// plain twin of this file, and gives the equations.
#pragma once

#include "cpu/network_args.h"
#include "cpu/warp.h"

namespace rgbw {
namespace {

// A band is walked in narrow strips, which cross too many rows for the CPU to foresee.
constexpr int kAhead = 48;

class FilterColumns {
 public:
  enum Column { kScale, kResponse, kReadVariance = kResponse + 3, kShot, kDoubt };

  explicit FilterColumns(const BurstFrame& frame) : filters_(frame.filters) {
    for (int n = 0; n < filters_ * kSiteColumns; ++n) {
      columns_[n % kSiteColumns].values[n / kSiteColumns] = frame.site_table[n];
    }
  }

  __attribute__((always_inline)) Floats at(int column, Ints codes) const {
    return look_up(columns_[column], codes & (kMaxFilters - 1), filters_);
  }

 private:
  FilterTable<float> columns_[kSiteColumns];
  const int filters_;
};

struct Signal {
  Floats value{}, down{}, across{};
};

// Interpolates among 4x4 pixels. `read(row, j)` gives column j of them from a row of the estimate.
template <class Read>
RGBW_INLINE Signal interpolated(const CompareArgs& args, int top, const CubicTaps& down,
                                const CubicTaps& across, const Floats* response, Read read) {
  Signal sum;
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    const int row = smaller(larger(top + i, 0), args.frame.height - 1);
    Floats value{}, slope{};
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) {
      Floats seen{};
      for (int c = 0; c < 3; ++c) {
        seen += response[c] * read(args.estimate + c * args.plane_stride + row * args.stride, j);
      }
      value += across.value[j] * seen, slope += across.slope[j] * seen;
    }
    sum.value += down.value[i] * value;
    sum.down += down.slope[i] * value;
    sum.across += down.value[i] * slope;
  }
  return sum;
}

// Not inlined, which keeps the usual case short.
__attribute__((noinline)) Signal interpolated_at_side(const CompareArgs& args, int top, int left,
                                                      CubicTaps down, CubicTaps across,
                                                      Rgb<Floats> color) {
  const Floats response[3] = {color.r, color.g, color.b};
  return interpolated(args, top, down, across, response, [&](const float* row, int j) {
    return load_clamped(row, left + j, args.frame.width);
  });
}

// What sites of this response would see of the moved estimate, with its slopes.
RGBW_INLINE Signal moved_signal(const CompareArgs& args, int y, int x, const Shift& down,
                                const Shift& across, const Floats* response, Ints wanted) {
  const CubicTaps row_taps(down.rest), column_taps(across.rest);
  Signal found;
  for_whole_shifts(down, across, wanted, [&](int dy, int dx, Ints lanes) RGBW_LAMBDA {
    const int top = y + dy - 1, left = x + dx - 1;
    const auto read = [=](const float* row, int j) RGBW_LAMBDA {
      if (j == 0) __builtin_prefetch(row + left + kAhead);
      return load(row + left + j);
    };
    const Signal sum = left >= 0 && left + 3 + kLanes <= args.frame.width
                           ? interpolated(args, top, row_taps, column_taps, response, read)
                           : interpolated_at_side(args, top, left, row_taps, column_taps,
                                                  {response[0], response[1], response[2]});
    found.value = lanes ? sum.value : found.value;
    found.down = lanes ? sum.down : found.down;
    found.across = lanes ? sum.across : found.across;
  });
  return found;
}

// Compares one vector of sites with the estimate, and adds their terms to `sums`.
RGBW_INLINE void compare_sites(const CompareArgs& args, const FilterColumns& table, int y, int x,
                               Floats down, Floats across, Floats* sums) {
  const BurstFrame& frame = args.frame;
  const int64_t line = int64_t{y} * frame.width;
  __builtin_prefetch(args.samples + line + x + kAhead);
  __builtin_prefetch(frame.codes + line + x + 2 * kAhead);
  __builtin_prefetch(frame.residual + line + x + kAhead, 1);
  __builtin_prefetch(frame.precision + line + x + kAhead, 1);
  const Floats samples = load_clamped(args.samples + line, x, frame.width);
  const Ints codes = widen(load_clamped(frame.codes + line, x, frame.width));
  const Floats scale = table.at(table.kScale, codes), own_column = float(x) + lane_numbers();
  const Floats row = float(y) + down, column = own_column + across;
  const Ints inside = (row > -0.5f) & (row < frame.height - 0.5f) & (column > -0.5f) &
                      (column < frame.width - 0.5f) & (own_column < float(frame.width));
  Ints usable = inside & (scale > 0) & ((codes & (kMissing | kSaturated)) == 0);

  Floats response[3];
  for (int c = 0; c < 3; ++c) response[c] = table.at(table.kResponse + c, codes);
  const Signal signal = moved_signal(args, y, x, Shift(down), Shift(across), response, usable);
  const Floats s = signal.value, doubt = table.at(table.kDoubt, codes);
  const Floats noise =
      table.at(table.kReadVariance, codes) + table.at(table.kShot, codes) * larger(s, Floats{});
  // Of sites that might have clipped, those that did not would all be too dark.
  const Floats room = args.ceiling * scale - s;
  usable &= (samples < args.ceiling) & (room > 0) & (room * room > 4 * noise);

  const Floats w = usable ? 1 / (noise + (doubt * doubt + 4e-6f) * s * s + 1e-9f) : Floats{};
  const Floats r = usable ? samples * scale - s : Floats{};
  if (x + kLanes <= frame.width) {
    store(frame.residual + line + x, r), store(frame.precision + line + x, w);
  } else {
    store(frame.residual + line + x, r, frame.width - x);
    store(frame.precision + line + x, w, frame.width - x);
  }
  const Floats wy = w * signal.down, wx = w * signal.across;
  sums[kSites] += usable ? broadcast(1.f) : Floats{};
  sums[kSignal] += w * s, sums[kSquare] += w * r * r;
  sums[kYY] += wy * signal.down, sums[kYX] += wy * signal.across, sums[kXX] += wx * signal.across;
  sums[kYR] += wy * r, sums[kXR] += wx * r;
  for (int c = 0; c < 3; ++c) {
    sums[kWeight + c] += w * response[c], sums[kPull + c] += w * r * response[c];
  }
}

inline void compare_band(const CompareArgs& args, const FilterColumns& table, int band,
                         float* memory) {
  // A strip is whole vectors and whole blocks.
  constexpr int kStrip = kLanes > kBlock ? kLanes : kBlock;
  const int height = args.frame.height, width = args.frame.width;
  const int64_t columns = divide_up(width, kBlock), blocks = divide_up(height, kBlock) * columns;
  const bool* wanted = args.wanted + band * columns;
  if (!std::memchr(wanted, true, columns)) return;
  const GridBand down(args.motion, height, width, band, memory);
  const GridBand across(args.motion + blocks, height, width, band,
                        memory + GridBand::floats_needed(width));

  for (int left = 0; left < width; left += kStrip) {
    const int first = left / kBlock, count = smaller<int>(kStrip / kBlock, columns - first);
    if (!wanted[first] && !wanted[first + count - 1]) continue;
    float by_column[kBlockSums][kStrip] = {};
    for (int x = left; x < smaller(left + kStrip, width); x += kLanes) {
      Floats sums[kBlockSums] = {};
      for (int y = 0; y < smaller(kBlock, height - band * kBlock); ++y) {
        compare_sites(args, table, band * kBlock + y, x, down.at(y, x), across.at(y, x), sums);
      }
      for (int n = 0; n < kBlockSums; ++n) store(by_column[n] + (x - left), sums[n]);
    }
    for (int n = 0; n < kBlockSums; ++n) {
      for (int block = 0; block < count; ++block) {
        float total = 0;
        for (int x = 0; x < kBlock; ++x) total += by_column[n][block * kBlock + x];
        args.block_sums[n * blocks + band * columns + first + block] = total;
      }
    }
  }
}

// Calls body(band, memory) for each row of blocks, with room for `grids` of `GridBand`.
template <class Body>
void for_bands(const BurstFrame& frame, int grids, int threads, Body body) {
  const int bands = divide_up(frame.height, kBlock), workers = smaller(threads, bands);
  // Neighbouring bands go to different threads, since the wanted ones come in clumps.
  parallel_for(workers, threads, [&](int worker) {
    const Scratch<float> memory(grids * GridBand::floats_needed(frame.width));
    for (int band = worker; band < bands; band += workers) body(band, memory);
  });
}

inline void run_compare(const CompareArgs& args, int threads) {
  const FilterColumns table(args.frame);
  for_bands(args.frame, 2, threads,
            [&](int band, float* memory) { compare_band(args, table, band, memory); });
}

// Adds the terms of the four sites around each of a vector of pixels.
RGBW_INLINE void gather_sites(const BurstFrame& frame, const FilterColumns& table, int y, int x,
                              const Shift& down, const Shift& across, Floats use, Floats* terms) {
  for_whole_shifts(down, across, use > 0, [&](int dy, int dx, Ints lanes) RGBW_LAMBDA {
    for (int i = 0; i < 2; ++i) {
      if (y + dy + i < 0 || y + dy + i >= frame.height) continue;
      const int64_t line = int64_t{y + dy + i} * frame.width;
      for (int j = 0; j < 2; ++j) {
        const int first = x + dx + j;
        const Floats column = float(first) + lane_numbers();
        const Floats near = (i ? down.rest : 1 - down.rest) * (j ? across.rest : 1 - across.rest);
        const Floats weight = use * near * load_clamped(frame.precision + line, first, frame.width);
        const Floats w = lanes & (column >= 0) & (column < float(frame.width)) ? weight : Floats{};
        const Floats r = load_clamped(frame.residual + line, first, frame.width);
        const Ints codes = widen(load_clamped(frame.codes + line, first, frame.width));
        Floats c[3];
        for (int n = 0; n < 3; ++n) c[n] = table.at(table.kResponse + n, codes);
        for (int n = 0; n < 3; ++n) terms[n] += w * c[n] * c[n], terms[6 + n] += w * c[n] * r;
        terms[3] += w * c[0] * c[1], terms[4] += w * c[0] * c[2], terms[5] += w * c[1] * c[2];
      }
    }
  });
}

inline void run_gather(const GatherArgs& args, int threads) {
  const FilterColumns table(args.frame);
  const int height = args.frame.height, width = args.frame.width;
  const int64_t blocks = divide_up(height, kBlock) * divide_up(width, kBlock);
  const int64_t room = GridBand::floats_needed(width);
  for_bands(args.frame, 3, threads, [&](int band, float* memory) {
    const GridBand down(args.motion, height, width, band, memory);
    const GridBand across(args.motion + blocks, height, width, band, memory + room);
    const GridBand use(args.use, height, width, band, memory + 2 * room);
    for (int y = 0; y < smaller(kBlock, height - band * kBlock); ++y) {
      float* row = args.sums + (band * kBlock + y) * args.stride;
      for_vectors(0, width, [&](int x, int count) RGBW_LAMBDA {
        Floats terms[9] = {};
        gather_sites(args.frame, table, band * kBlock + y, x, Shift(down.at(y, x)),
                     Shift(across.at(y, x)), use.at(y, x), terms);
        for (int n = 0; n < 9; ++n) {
          float* target = row + n * args.plane_stride + x;
          store(target, load(target, count) + terms[n], count);
        }
      });
    }
  });
}

}  // namespace
}  // namespace rgbw
