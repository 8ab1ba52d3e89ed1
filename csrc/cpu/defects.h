// Finding defective sites, and filling in sites that hold no usable sample, for any CFA.
#pragma once

#include "cpu/kernels.h"
#include "cpu/runtime.h"
#include "cpu/simd.h"

namespace rgbw {
namespace {

RGBW_INLINE bool any_lane(Ints mask) {
#if defined(__AVX512F__)
  return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask);
#elif defined(__AVX2__)
  return _mm256_movemask_ps((__m256)mask);
#else
  return mask[0] | mask[1] | mask[2] | mask[3];
#endif
}

// Calls visit(x) at the marked places of a row.
template <class Visit>
RGBW_INLINE void for_marked(const bool* row, int64_t width, Visit visit) {
  for (int64_t x = 0; x < width; ++x) {
    const void* next = row[x] ? row + x : std::memchr(row + x, 1, width - x);
    if (!next) break;
    visit(x = static_cast<const bool*>(next) - row);
  }
}

// Calls visit(site, squared distance) around (y, x).
template <class Visit>
RGBW_INLINE void for_neighbours(const RawImage& raw, int64_t y, int64_t x, int reach, Visit visit) {
  for (int64_t i = larger<int64_t>(y - reach, 0); i <= smaller(y + reach, raw.height - 1); ++i) {
    for (int64_t j = larger<int64_t>(x - reach, 0); j <= smaller(x + reach, raw.width - 1); ++j) {
      const int distance = (i - y) * (i - y) + (j - x) * (j - x);
      if (distance) visit(i * raw.width + j, distance);
    }
  }
}

// What the site would record of the colour that best explains its unmasked neighbours.
float predict_site(const RawImage& raw, const bool* mask, int64_t y, int64_t x) {
  float weights[kMaxFilters] = {}, sums[kMaxFilters] = {}, total = 0;
  for_neighbours(raw, y, x, 3, [&](int64_t site, int distance) {
    if (mask[site]) return;
    const float weight = 1.f / (distance * distance);
    weights[raw.indices[site]] += weight, sums[raw.indices[site]] += weight * raw.samples[site];
    total += weight;
  });
  if (total == 0) return raw.samples[y * raw.width + x];

  // The normal equations, with a slight pull towards grey in case a colour is absent.
  double system[3][4] = {};
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 3; ++j) system[i][j] = 1e-6 * total * ((i == j) - 0.333);
    for (int k = 0; k < raw.filters; ++k) {
      const float* c = raw.responses + 3 * k;
      for (int j = 0; j < 3; ++j) system[i][j] += double{weights[k]} * c[i] * c[j];
      system[i][3] += double{sums[k]} * c[i];
    }
  }
  for (int pivot = 0; pivot < 3; ++pivot) {
    for (int i = 0; i < 3; ++i) {
      const double factor = i == pivot ? 0 : system[i][pivot] / system[pivot][pivot];
      for (int j = pivot; j < 4; ++j) system[i][j] -= factor * system[pivot][j];
    }
  }
  const float* c = raw.responses + 3 * raw.indices[y * raw.width + x];
  double value = 0;
  for (int i = 0; i < 3; ++i) value += c[i] * system[i][3] / system[i][i];
  return value;
}

void run_fill_sites(const RawImage& raw, const bool* mask, int threads) {
  parallel_for(raw.height, threads, [&](int64_t y) {
    for_marked(mask + y * raw.width, raw.width,
               [&](int64_t x) { raw.samples[y * raw.width + x] = predict_site(raw, mask, y, x); });
  });
}

struct Offset {
  int down, right;
};

// The offsets to the sites within four rows and columns, in which every usual tile repeats.
struct Surroundings {
  static constexpr int kReach = 4, kCount = 80;

  // Lists them by rising `rank(offset)`.
  template <class Rank>
  explicit Surroundings(Rank rank) {
    int ranks[kCount], count = 0;
    for (int down = -kReach; down <= kReach; ++down) {
      for (int right = -kReach; right <= kReach; ++right) {
        if (!down && !right) continue;
        const int own = rank(Offset{down, right});
        int place = count++;
        for (; place && ranks[place - 1] > own; --place) {
          ranks[place] = ranks[place - 1], offsets[place] = offsets[place - 1];
        }
        ranks[place] = own, offsets[place] = {down, right};
      }
    }
  }

  Offset offsets[kCount];
};

// The samples of the nearest sites that share one filter, in rising order.
struct Peers {
  static constexpr int kMost = 8;
  float values[kMost];
  int count = 0;

  void add(float value) {
    int place = count++;
    for (; place && values[place - 1] > value; --place) values[place] = values[place - 1];
    values[place] = value;
  }
  float median() const { return 0.5f * (values[(count - 1) / 2] + values[count / 2]); }
};

// A defect stands out from the sites of its filter, and it stands alone, or with one partner. A
// point of light or shade, blurred by the lens, also shows in the eight sites around it.
class DefectFinder {
 public:
  explicit DefectFinder(const DefectArgs& args)
      : raw_(args.raw),
        sensitivities_(args.sensitivities),
        nearest_([](Offset to) { return to.down * to.down + to.right * to.right; }),
        likeliest_([&](Offset to) {
          return 64 * mismatches(to) + to.down * to.down + to.right * to.right;
        }) {
    for (int k = 0; k < raw_.filters; ++k) {
      read_.values[k] = raw_.noise[2 * k], shot_.values[k] = raw_.noise[2 * k + 1];
    }
  }

  void score_row(int64_t y, uint8_t* scores) const {
    constexpr int kReach = Surroundings::kReach;
    const auto score_site = [&](int64_t x) {
      const float score = smaller(standing(y, x), 255.f);
      if (score >= 1) scores[y * raw_.width + x] = static_cast<uint8_t>(score);
    };
    int64_t x = 0;
    if (y >= kReach && y < raw_.height - kReach && raw_.width >= kLanes + 2 * kReach) {
      for (; x < kReach; ++x) score_site(x);
      for (; x + kLanes + kReach <= raw_.width; x += kLanes) {
        const Ints unusual = stand_apart(y * raw_.width + x);
        if (!any_lane(unusual)) continue;
        for (int lane = 0; lane < kLanes; ++lane) {
          if (unusual[lane]) score_site(x + lane);
        }
      }
    }
    for (; x < raw_.width; ++x) score_site(x);
  }

 private:
  // A defect lies beyond its peers by this many sigmas of noise, plus this share of its own level.
  static constexpr float kLeastSigmas = 2.5f, kLeastShare = 0.15f, kLeastGap = 0.002f;
  // Of a point's excess, the least that a lens spreads to each of the four sites beside it.
  static constexpr float kLeastSpill = 0.06f;

  // How seldom sites this far apart share a filter, in eighths.
  int mismatches(Offset to) const {
    constexpr int kReach = Surroundings::kReach, kSide = 24;
    if (smaller(raw_.height, raw_.width) < kSide + 2 * kReach) return 0;
    int count = 0;
    for (int y = kReach; y < kReach + kSide; ++y) {
      const uint8_t* at = raw_.indices + y * raw_.width + kReach;
      for (int x = 0; x < kSide; ++x) count += at[x] != at[x + to.down * raw_.width + to.right];
    }
    return 8 * count / (kSide * kSide);
  }

  static RGBW_LAMBDA Floats least_gap(Floats value, Floats read, Floats shot) {
    const Floats level = larger(value, Floats{});
    return kLeastSigmas * square_root(read + shot * level) + kLeastShare * level + kLeastGap;
  }

  // The lanes whose sites lie above or below all but one of their filter's sites around them.
  // Nearly every vector is cleared by its first few offsets.
  RGBW_LAMBDA Ints stand_apart(int64_t site) const {
    const Floats value = load(raw_.samples + site);
    const Ints index = widen(load(raw_.indices + site));
    const Floats gap =
        least_gap(value, look_up(read_, index, raw_.filters), look_up(shot_, index, raw_.filters));
    const Floats low = value - gap, high = value + gap;
    Ints as_high{}, as_low{}, apart{};
    for (int first = 0; first < Surroundings::kCount; first += 4) {
#pragma GCC unroll 4
      for (int n = first; n < first + 4; ++n) {
        const Offset to = likeliest_.offsets[n];
        const int64_t other = site + to.down * raw_.width + to.right;
        const Ints same = widen(load(raw_.indices + other)) == index;
        const Floats peer = load(raw_.samples + other);
        as_high -= same & (peer > low), as_low -= same & (peer < high);
      }
      apart = smaller(as_high, as_low) < 2;
      if (!any_lane(apart)) break;
    }
    return apart;
  }

  // Of the site at (y, x), leaving out those for which `skip(row, column)` holds.
  template <class Skip>
  RGBW_LAMBDA Peers peers_of(int64_t y, int64_t x, int most, Skip skip) const {
    Peers peers;
    const uint8_t index = raw_.indices[y * raw_.width + x];
    for (int n = 0; n < Surroundings::kCount && peers.count < most; ++n) {
      const int64_t i = y + nearest_.offsets[n].down, j = x + nearest_.offsets[n].right;
      if (!inside(i, j) || raw_.indices[i * raw_.width + j] != index || skip(i, j)) continue;
      peers.add(raw_.samples[i * raw_.width + j]);
    }
    return peers;
  }

  bool inside(int64_t y, int64_t x) const {
    return y >= 0 && y < raw_.height && x >= 0 && x < raw_.width;
  }

  // The site's excess over its peers, in sigmas of the noise and texture around it, or 0 if it is
  // no defect.
  float standing(int64_t y, int64_t x) const {
    const int index = raw_.indices[y * raw_.width + x];
    const float value = raw_.samples[y * raw_.width + x];
    const Peers peers = peers_of(y, x, Peers::kMost, [](int64_t, int64_t) { return false; });
    if (peers.count < 3) return 0;
    const float level = peers.median(), sign = value > level ? 1 : -1;
    const float excess = sign * (value - level);
    const auto lead_over = [&](int rank) {
      return sign * (value - peers.values[sign > 0 ? peers.count - 1 - rank : rank]);
    };
    const float read = read_.values[index], shot = shot_.values[index];
    const float least = least_gap(broadcast(value), broadcast(read), broadcast(shot))[0];
    if (lead_over(1) < larger(least, 0.5f * excess)) return 0;

    // The excesses of the sites around it, as its own filter would have seen them.
    float squares = 0, beside = 0, largest = 0;
    int count = 0, count_beside = 0;
    bool largest_is_beside = false, largest_is_peer = false;
    const auto is_near = [=](int64_t i, int64_t j) {
      return i >= y - 1 && i <= y + 1 && j >= x - 1 && j <= x + 1;
    };
    for (int n = 0; n < 8; ++n) {
      const int64_t i = y + nearest_.offsets[n].down, j = x + nearest_.offsets[n].right;
      if (!inside(i, j)) continue;
      const Peers others = peers_of(i, j, 5, is_near);
      if (!others.count) continue;
      const int other = raw_.indices[i * raw_.width + j];
      const float spill = sign * (raw_.samples[i * raw_.width + j] - others.median()) *
                          sensitivities_[index] / sensitivities_[other];
      squares += spill * spill, ++count;
      if (n < 4) beside += spill, ++count_beside;
      if (spill > largest)
        largest = spill, largest_is_beside = n < 4, largest_is_peer = other == index;
    }
    // One of them may be its partner, unless a peer further off is that already.
    if (largest > 0 && (largest_is_peer || lead_over(0) > 0.3f * excess)) {
      squares -= largest * largest, --count;
      if (largest_is_beside) beside -= largest, --count_beside;
    }
    if (count < 2 || beside > kLeastSpill * excess * count_beside) return 0;
    const float noise = read + shot * larger(level, 0.f) + kLeastGap * kLeastGap;
    return excess / __builtin_sqrtf(larger(noise, squares / count));
  }

  const RawImage raw_;
  const float* const sensitivities_;
  const Surroundings nearest_, likeliest_;
  FilterTable<float> read_, shot_;
};

void run_score_defects(const DefectArgs& args, int threads) {
  const DefectFinder finder(args);
  parallel_for(args.raw.height, threads, [&](int64_t y) { finder.score_row(y, args.scores); });
}

}  // namespace
}  // namespace rgbw
