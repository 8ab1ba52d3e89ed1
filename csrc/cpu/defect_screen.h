// A quick test that clears nearly all of a mosaic's sites of being defects.
#pragma once

#include "cpu/correction_args.h"
#include "cpu/runtime.h"
#include "cpu/simd.h"

namespace rgbw {
namespace {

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

// A defect lies beyond its peers by this many sigmas of noise, plus this share of its own level.
constexpr float kLeastSigmas = 2.5f, kLeastShare = 0.15f, kLeastGap = 0.002f;

RGBW_INLINE Floats least_gap(Floats value, Floats read, Floats shot) {
  const Floats level = larger(value, Floats{});
  return kLeastSigmas * square_root(read + shot * level) + kLeastShare * level + kLeastGap;
}

// Finds the sites that may lie above or below all but one of their filter's sites around them.
// Samples are compared as one-byte grades, of which a vector holds four times as many.
class DefectScreen {
  typedef int8_t Bytes __attribute__((vector_size(sizeof(Floats))));
  static constexpr int kBytes = sizeof(Bytes), kReach = Surroundings::kReach;
  static constexpr int kRows = 2 * kReach + 1;
  static constexpr int8_t kNoFilter = -1;  // beyond the mosaic's edges

 public:
  explicit DefectScreen(const RawImage& raw)
      : raw_(raw),
        likeliest_([&](Offset to) {
          return 64 * mismatches(to) + to.down * to.down + to.right * to.right;
        }),
        stride_((divide_up(raw.width, kBytes) + 2) * kBytes),
        memory_((2 * kRows + 2) * stride_) {
    std::memset(memory_, kNoFilter, (2 * kRows + 2) * stride_);
    float loudest = 0;
    for (int k = 0; k < raw.filters; ++k) {
      read_.values[k] = raw.noise[2 * k], shot_.values[k] = raw.noise[2 * k + 1];
      loudest = larger(loudest, read_.values[k]);
    }
    per_toe_ = 1 / (2 * kLeastGap + 6 * __builtin_sqrtf(loudest));
  }

  // Calls suspect(y, x) for such sites in the rows from `begin` to `end`.
  template <class Suspect>
  void run(int64_t begin, int64_t end, Suspect suspect) const {
    for (int64_t y = begin - kReach; y < begin + kReach; ++y) take_row(y);
    for (int64_t y = begin; y < end; ++y) {
      take_row(y + kReach);
      grade_limits(y);
      const int8_t* peers[Surroundings::kCount];
      for (int n = 0; n < Surroundings::kCount; ++n) {
        peers[n] = filters(y + likeliest_.offsets[n].down) + likeliest_.offsets[n].right;
      }
      for (int64_t x = 0; x < raw_.width; x += kBytes) {
        const Bytes apart = stand_apart(filters(y), peers, x);
        if (!any_lane((Ints)apart)) continue;
        for (int lane = 0; lane < kBytes; ++lane) {
          if (apart[lane]) suspect(y, x + lane);
        }
      }
    }
  }

 private:
  // Each row of the ring holds the sites' filters, and `stride_` further on their grades.
  int8_t* filters(int64_t y) const { return lows() + 2 * (1 + (y + kRows) % kRows) * stride_; }
  int8_t* lows() const { return memory_ + kBytes; }
  int8_t* highs() const { return lows() + stride_; }

  // How seldom sites this far apart share a filter, in eighths.
  int mismatches(Offset to) const {
    constexpr int kSide = 24;
    if (smaller(raw_.height, raw_.width) < kSide + 2 * kReach) return 0;
    int count = 0;
    for (int y = kReach; y < kReach + kSide; ++y) {
      const uint8_t* at = raw_.indices + y * raw_.width + kReach;
      for (int x = 0; x < kSide; ++x) count += at[x] != at[x + to.down * raw_.width + to.right];
    }
    return 8 * count / (kSide * kSide);
  }

  // Sixteen grades to an octave, which a float's leading bits give. A higher grade proves a higher
  // value, so rounding can only add suspects.
  static RGBW_LAMBDA Vector<int8_t> grade(Floats value, float per_toe) {
    const Floats ratio = smaller(larger(value * per_toe + 1, broadcast(0.25f)), broadcast(16000.f));
    const Ints above_least = ((Ints)ratio - (Ints)broadcast(0.25f)) >> 19;
    return __builtin_convertvector(above_least - 128, Vector<int8_t>);
  }

  void take_row(int64_t y) const {
    int8_t *own = filters(y), *grades = own + stride_;
    if (y < 0 || y >= raw_.height) return void(std::memset(own, kNoFilter, raw_.width));
    std::memcpy(own, raw_.indices + y * raw_.width, raw_.width);
    const float *samples = raw_.samples + y * raw_.width, per_toe = per_toe_;
    for_vectors(0, raw_.width, [=](int64_t x, int count) RGBW_LAMBDA {
      __builtin_prefetch(samples + x + 64 * kLanes);
      store(grades + x, grade(load(samples + x, count), per_toe));
    });
  }

  void grade_limits(int64_t y) const {
    const RawImage raw = raw_;
    const FilterTable<float> read = read_, shot = shot_;
    const float per_toe = per_toe_;
    int8_t *low = lows(), *high = highs();
    for_vectors(0, raw.width, [&](int64_t x, int count) RGBW_LAMBDA {
      const Floats value = load(raw.samples + y * raw.width + x, count);
      const Ints index = widen(load(raw.indices + y * raw.width + x, count));
      const Floats gap =
          least_gap(value, look_up(read, index, raw.filters), look_up(shot, index, raw.filters));
      store(low + x, grade(value - gap, per_toe)), store(high + x, grade(value + gap, per_toe));
    });
  }

  static RGBW_LAMBDA Bytes bytes_at(const int8_t* source) {
    Bytes bytes;
    std::memcpy(&bytes, source, sizeof bytes);
    return bytes;
  }

  // Nearly every vector is cleared by its first few offsets.
  RGBW_LAMBDA Bytes stand_apart(const int8_t* own, const int8_t* const* peers, int64_t x) const {
    const Bytes filter = bytes_at(own + x), low = bytes_at(lows() + x),
                high = bytes_at(highs() + x);
    Bytes as_high = filter == kNoFilter ? Bytes{} + 2 : Bytes{}, as_low = as_high, apart{};
    for (int first = 0; first < Surroundings::kCount; first += 8) {
#pragma GCC unroll 8
      for (int n = first; n < first + 8; ++n) {
        const Bytes same = bytes_at(peers[n] + x) == filter,
                    peer = bytes_at(peers[n] + stride_ + x);
        as_high = same & (peer > low) ? as_high + 1 : as_high;
        as_low = same & (peer < high) ? as_low + 1 : as_low;
      }
      apart = smaller(as_high, as_low) < 2;
      if (!any_lane((Ints)apart)) break;
    }
    return apart;
  }

  const RawImage raw_;
  const Surroundings likeliest_;
  const int64_t stride_;
  const Scratch<int8_t> memory_;
  FilterTable<float> read_, shot_;
  float per_toe_;  // over the level at which the grades turn from linear to logarithmic
};

}  // namespace
}  // namespace rgbw
