// The engine's 3x3 convolution, from one ring of rows to another, by Winograd's F(4x4, 3x3).
//
// Its products are of floats, or of 16-bit integers, which x86 multiplies twice as fast. Each
// tile then has a scale of its own, which fits its largest value. Bfloat16 has too few bits for
// Winograd's transforms, which magnify rounding errors.
#pragma once

#include "cpu/rings.h"
#include "cpu/winograd.h"

namespace rgbw {
namespace {

// A block's first convolution is followed by a ReLU, and its second is added to the state.
enum class Finish { kRectify, kAdd };

// The data transform makes no value larger than this many times its largest input, on each axis.
// rgbw_isp/native/packing.py has the same numbers.
constexpr float kPointGrowth[6] = {10, 10, 10, 6, 6, 10};
constexpr float kLargestInteger = 32700;

class Convolver {
 public:
  Convolver(int most_channels, bool integers, Arena& arena)
      : integers_(integers),
        zeros_(1, 1, most_channels, arena),
        points_(arena.take((kPoints + 1) * spaced(kMostTiles * most_channels))) {}

  // Returns the end of this layer's weights.
  const float* run(Finish finish, const float* weights, const Band& band, const Ring& input,
                   const Ring& output) const {
    if (finish == Finish::kAdd) {
      return integers_ ? convolve<true, Finish::kAdd>(weights, band, input, output)
                       : convolve<false, Finish::kAdd>(weights, band, input, output);
    }
    return integers_ ? convolve<true, Finish::kRectify>(weights, band, input, output)
                     : convolve<false, Finish::kRectify>(weights, band, input, output);
  }

 private:
  static constexpr int kMostTiles = 48;

  // The weights are a matrix for each point, then with integers a row of scales for each point,
  // and then the bias. Two integers take the place of one float.
  template <bool kIntegers, Finish kFinish>
  const float* convolve(const float* weights, const Band& band, const Ring& input,
                        const Ring& output) const {
    const int channels = input.channels, depth = kIntegers ? channels / 2 : channels;
    const float* scales = weights + kPoints * depth * channels;
    const float* bias = scales + (kIntegers ? kPoints * channels : 0);
    const int down = divide_up(larger(band.bottom() - band.top(), 0), 4);
    const int tiles = down * divide_up(band.columns(), 4);
    // Large filters do not stay in cache, so they are fetched once for more tiles.
    const int most = channels > 64 ? kMostTiles : kMostTiles / 2;
    const int64_t step = spaced(most * channels);
    for (int begin = 0; begin < tiles; begin += most) {
      const int count = smaller(most, tiles - begin);
      const auto y = [&](int t) RGBW_LAMBDA { return band.top() + (begin + t) % down * 4; };
      const auto x = [&](int t) RGBW_LAMBDA { return band.left() + (begin + t) / down * 4; };
      float units[kMostTiles];
      for (int t = 0; t < count; ++t) {
        units[t] = read_tile<kIntegers>(band, input, y(t), x(t), points_ + step + t * depth, step);
      }
      // Each point's products overwrite the data of the point before, which is still in cache.
      for (int point = 0; point < kPoints; ++point) {
        const float* matrix = weights + point * depth * channels;
        float* products = points_ + point * step;
        multiply<kIntegers>(
            {products + step, depth, 1, matrix, kPanel, kPanel * depth, products, channels, depth},
            count, channels);
      }
      for (int t = 0; t < count; ++t) {
        const Products products{points_ + t * channels, step, scales, bias, units[t]};
        write_tile<kIntegers, kFinish>(band, output, y(t), x(t), products);
      }
    }
    return bias + channels;
  }

  static float largest_in(const float* const* rows, int length) {
    Floats most[6] = {};
    for (int offset = 0; offset < length; offset += kLanes) {
#pragma GCC unroll 6
      for (int i = 0; i < 6; ++i) most[i] = larger_magnitude(most[i], load(rows[i] + offset));
    }
    for (int i = 1; i < 6; ++i) most[0] = larger(most[0], most[i]);
    return largest_lane(most[0]);
  }

  // Returns what an integer step is worth, apart from the points' growth.
  template <bool kIntegers>
  float read_tile(const Band& band, const Ring& input, int y, int x, float* points,
                  int64_t step) const {
    const int channels = input.channels;
    const float* rows[6];
    for (int i = 0; i < 6; ++i) {
      const int row = y - 1 + i;
      const bool known = row >= 0 && row <= band.bottom() && row < band.height;
      rows[i] = known ? input.at(row, x - 1) : zeros_.memory;
    }
    const float unit = kIntegers ? (largest_in(rows, 6 * channels) + 1e-20f) / kLargestInteger : 1;
    const float inverse = 1 / unit;
    for (int channel = 0; channel < channels; channel += kLanes) {
      transform_tile<DataTransform>(
          [&](int i, int j) RGBW_LAMBDA { return load(rows[i] + j * channels + channel); },
          [&](int i, int j, Floats value) RGBW_LAMBDA {
            float* point = points + (6 * i + j) * step;
            if constexpr (kIntegers) {
              const float scale = inverse * (1 / (kPointGrowth[i] * kPointGrowth[j]));
              store(reinterpret_cast<int16_t*>(point) + channel, rounded_to_16_bits(value * scale));
            } else {
              store(point + channel, value);
            }
          });
    }
    return unit;
  }

  struct Products {
    const float* points;
    int64_t step;
    const float *scales, *bias;
    float unit;
  };

  template <bool kIntegers, Finish kFinish>
  static void write_tile(const Band& band, const Ring& output, int y, int x,
                         const Products products) {
    const int channels = output.channels, rows = band.bottom() - y, columns = band.right() - x;
    float* targets[4];
    for (int i = 0; i < 4; ++i) targets[i] = output.at(y + i, x);
    for (int channel = 0; channel < channels; channel += kLanes) {
      const Floats bias = load(products.bias + channel);
      transform_tile<OutputTransform>(
          [&](int i, int j) RGBW_LAMBDA {
            const Floats sum = load(products.points + (6 * i + j) * products.step + channel);
            if constexpr (!kIntegers) return sum;
            return __builtin_convertvector((Ints)sum, Floats) *
                   load(products.scales + (6 * i + j) * channels + channel);
          },
          [&](int i, int j, Floats value) RGBW_LAMBDA {
            if (i >= rows || j >= columns) return;
            float* target = targets[i] + j * channels + channel;
            value = value * products.unit + bias;
            store(target, kFinish == Finish::kAdd ? value + load(target) : larger(value, Floats{}));
          });
    }
  }

  const bool integers_;
  const Ring zeros_;
  float* const points_;
};

}  // namespace
}  // namespace rgbw
