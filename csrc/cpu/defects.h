// Finding defective sites, for any CFA.
#pragma once

#include "cpu/defect_screen.h"

namespace rgbw {
namespace {

// The samples of the nearest sites that share one filter, in rising order.
struct Peers {
  static constexpr int kMost = 8;
  float values[kMost];
  int count = 0;

  // An insertion sort without branches, which noise would make unpredictable.
  void sort() {
    for (int next = 1; next < count; ++next) {
      for (int place = next; place; --place) {
        const float before = values[place - 1], own = values[place];
        values[place - 1] = smaller(before, own), values[place] = larger(before, own);
      }
    }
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
        nearest_([](Offset to) { return to.down * to.down + to.right * to.right; }) {}

  uint8_t score(int64_t y, int64_t x) const {
    const float sigmas = smaller(standing(y, x), 255.f);
    return sigmas >= 1 ? static_cast<uint8_t>(sigmas) : 0;
  }

 private:
  // Of a point's excess, the least that a lens spreads to each of the four sites beside it.
  static constexpr float kLeastSpill = 0.06f;

  // Of the site at (y, x), leaving out those for which `skip(row, column)` holds.
  template <class Skip>
  RGBW_LAMBDA Peers peers_of(int64_t y, int64_t x, int most, Skip skip) const {
    Peers peers;
    const uint8_t index = raw_.indices[y * raw_.width + x];
    for (int n = 0; n < Surroundings::kCount && peers.count < most; ++n) {
      const int64_t i = y + nearest_.offsets[n].down, j = x + nearest_.offsets[n].right;
      if (!inside(i, j)) continue;
      // Written in any case, since no branch could foresee a random CFA.
      peers.values[peers.count] = raw_.samples[i * raw_.width + j];
      peers.count += (raw_.indices[i * raw_.width + j] == index) & !skip(i, j);
    }
    peers.sort();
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
    const float read = raw_.noise[2 * index], shot = raw_.noise[2 * index + 1];
    const float least = least_gap(broadcast(value), broadcast(read), broadcast(shot))[0];
    if (lead_over(1) < larger(least, 0.5f * excess)) return 0;

    // The excesses of the sites around it, as its own filter would have seen them.
    float squares = 0, beside = 0, largest = 0;
    int count = 0, count_beside = 0;
    bool largest_is_beside = false, largest_is_peer = false;
    const auto is_near = [=](int64_t i, int64_t j) {
      return (i >= y - 1) & (i <= y + 1) & (j >= x - 1) & (j <= x + 1);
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
  const Surroundings nearest_;
};

void run_score_defects(const DefectArgs& args, int threads) {
  const DefectFinder finder(args);
  parallel_shares(args.raw.height, threads, [&](int, int64_t begin, int64_t end) {
    DefectScreen(args.raw).run(begin, end, [&](int64_t y, int64_t x) {
      if (const uint8_t score = finder.score(y, x)) args.scores[y * args.raw.width + x] = score;
    });
  });
}

}  // namespace
}  // namespace rgbw
