#pragma once

#include "common/random_cfa.h"
#include "cpu/runtime.h"

namespace rgbw {
namespace {

// Not inlined, or the compiler would merge the rounds into one loop that does not vectorise.
__attribute__((noinline)) void shuffle_run(uint32_t* __restrict high, uint32_t* __restrict low,
                                           int count, uint16_t highs, uint16_t lows, uint64_t key,
                                           uint32_t round) {
  for (int i = 0; i < count; ++i) shuffle_digits(high[i], low[i], highs, lows, key, round);
}

// random_filter() for one row of a CFA that is a single cell, in loops that vectorise.
// It declines a CFA of over 2^32 sites.
bool fill_unstratified_row(const RandomCfaArgs& args, int64_t y, uint8_t* row) {
  constexpr int64_t kRun = 256;
  const uint32_t highs = args.whole.highs, lows = args.whole.lows;
  if (highs > 0xffff || lows > 0xffff) return false;
  const uint64_t key = cell_key(args.seed, 0);
  for (int64_t done = 0; done < args.columns;) {
    const int64_t site = y * args.width + args.left + done;
    const uint32_t first_high = site / lows, first_low = site % lows;
    const int count = smaller(smaller(kRun, args.columns - done), int64_t{lows - first_low});
    uint32_t high[kRun], low[kRun], filter[kRun] = {};
    for (int i = 0; i < count; ++i) high[i] = first_high, low[i] = first_low + i;
    for (uint32_t round = 0; round < kShuffleRounds; ++round) {
      shuffle_run(high, low, count, highs, lows, key, round);
    }
    for (int k = 0; k < args.filters; ++k) {
      const uint32_t end_high = args.whole.ends[k] / lows, end_low = args.whole.ends[k] % lows;
      for (int i = 0; i < count; ++i) filter[i] += high[i] + (low[i] >= end_low) > end_high;
    }
    uint32_t highest = 0;
    for (int i = 0; i < count; ++i) row[done + i] = filter[i], highest = larger(highest, filter[i]);
    // A rank past the last filter needs the rare second shuffle.
    for (int i = 0; highest == uint32_t(args.filters) && i < count; ++i) {
      if (filter[i] == highest) row[done + i] = random_filter(args, y, args.left + done + i);
    }
    done += count;
  }
  return true;
}

void run_random_cfa(const RandomCfaArgs& args, int threads) {
  const bool one_cell = args.band == 1 && args.whole.size == args.height * args.width;
  prefer_huge_pages(args.indices, args.rows * args.columns);
  parallel_for(args.rows, args.rows * args.columns < 32768 ? 1 : threads, [&](int64_t y) {
    uint8_t* row = args.indices + y * args.columns;
    if (one_cell && fill_unstratified_row(args, args.top + y, row)) return;
    for (int64_t x = 0; x < args.columns; ++x) {
      row[x] = random_filter(args, args.top + y, args.left + x);
    }
  });
}

}  // namespace
}  // namespace rgbw
