// The random CFA. Sites are numbered, the numbers are split into cells, and each cell is shuffled
// by a keyed permutation; a site's rank in its cell picks its filter. So counts are exact, any
// window can be made alone, and integer arithmetic gives the same bytes everywhere.
// Stored seeds depend on every constant in this file.
#pragma once

#include "common/portable.h"

namespace rgbw {

// Numbers below `size` as two digits, high * lows + low. Filter k takes the ranks below ends[k].
struct Cell {
  int64_t size;
  uint32_t highs, lows;
  int64_t ends[kMaxFilters];
};

struct RandomCfaArgs {
  uint8_t* indices;
  int64_t top, left, rows, columns;  // the window
  int64_t height, width;
  int64_t band;  // sites are numbered down each column of a band of this many rows
  uint64_t seed;
  int filters;
  Cell whole, last;  // `last` holds the sites left over by the whole cells
};

RGBW_INLINE uint64_t cell_key(uint64_t seed, uint64_t cell) {
  uint64_t key = seed;
  for (int pass = 0; pass < 2; ++pass) {
    key += 0x9e3779b97f4a7c15u + cell;
    key = (key ^ (key >> 30)) * 0xbf58476d1ce4e5b9u;
    key = (key ^ (key >> 27)) * 0x94d049bb133111ebu;
    key ^= key >> 31;
  }
  return key;
}

// (digit + hash(other digit)) mod base: one round of a Feistel network.
RGBW_INLINE uint32_t feistel_round(uint32_t digit, uint32_t base, uint32_t other, uint32_t key) {
  uint32_t hash = (other ^ key) * 0x7feb352du;
  hash = (hash ^ (hash >> 15)) * 0x846ca68bu;
  // The top half of hash * base. The first form needs no 64-bit lanes, so it vectorises well.
  digit += base < 0x10000 ? ((hash >> 16) * base + ((hash & 0xffff) * base >> 16)) >> 16
                          : static_cast<uint32_t>(static_cast<uint64_t>(hash) * base >> 32);
  return smaller(digit, digit - base);
}

constexpr uint32_t kShuffleRounds = 4;

// Each round permutes the highs * lows two-digit numbers.
RGBW_INLINE void shuffle_digits(uint32_t& high, uint32_t& low, uint32_t highs, uint32_t lows,
                                uint64_t key, uint32_t round) {
  high = feistel_round(high, highs, low, static_cast<uint32_t>(key) + round * 0x9e3779b9u);
  low = feistel_round(low, lows, high, static_cast<uint32_t>(key >> 32) + round * 0x85ebca6bu);
}

RGBW_INLINE uint8_t random_filter(const RandomCfaArgs& args, int64_t y, int64_t x) {
  const int64_t band_top = y - y % args.band;
  const int64_t band_rows = smaller(args.band, args.height - band_top);
  const int64_t site = band_top * args.width + x * band_rows + y - band_top;
  const int64_t number = site / args.whole.size;
  const bool whole = (number + 1) * args.whole.size <= args.height * args.width;
  const Cell& cell = whole ? args.whole : args.last;

  const uint64_t key = cell_key(args.seed, number);
  int64_t rank = site % args.whole.size;
  uint32_t high = rank / cell.lows, low = rank % cell.lows;
  do {  // the digits cover a few numbers too many; following the cycle leads back inside
    for (uint32_t round = 0; round < kShuffleRounds; ++round) {
      shuffle_digits(high, low, cell.highs, cell.lows, key, round);
    }
    rank = static_cast<int64_t>(high) * cell.lows + low;
  } while (rank >= cell.size);

  uint8_t filter = 0;
  while (rank >= cell.ends[filter]) ++filter;
  return filter;
}

}  // namespace rgbw
