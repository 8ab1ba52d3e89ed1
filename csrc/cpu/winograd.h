// 3x3 convolution by Winograd's F(4x4, 3x3): a 4x4 tile of outputs costs 36 multiplications for
// each pair of channels in place of 144. PyTorch's CPU back end has only the direct form.
#pragma once

#include "cpu/kernels.h"
#include "cpu/matmul.h"
#include "cpu/runtime.h"

namespace rgbw {
namespace {

constexpr int kPoints = 36;
constexpr int kGradientTiles = 96;

// The one-dimensional transforms for the points 0, 1, -1, 2, -2 and infinity, and their adjoints.
struct DataTransform {
  static constexpr int kIn = 6, kOut = 6;
  RGBW_INLINE void apply(const Floats* d, Floats* t) {
    const Floats a = d[4] - 4 * d[2], b = d[3] - 4 * d[1], c = d[4] - d[2], e = d[3] - d[1];
    t[0] = 4 * d[0] - 5 * d[2] + d[4], t[5] = 4 * d[1] - 5 * d[3] + d[5];
    t[1] = a + b, t[2] = a - b, t[3] = c + 2 * e, t[4] = c - 2 * e;
  }
};

struct FilterTransform {
  static constexpr int kIn = 3, kOut = 6;
  RGBW_INLINE void apply(const Floats* g, Floats* t) {
    const Floats a = (g[0] + g[2]) * (-1.f / 6), b = g[1] * (-1.f / 6);
    const Floats c = g[0] * (1.f / 24) + g[2] * (1.f / 6), e = g[1] * (1.f / 12);
    t[0] = g[0] * 0.25f, t[1] = a + b, t[2] = a - b, t[3] = c + e, t[4] = c - e, t[5] = g[2];
  }
};

struct FilterAdjoint {
  static constexpr int kIn = 6, kOut = 3;
  RGBW_INLINE void apply(const Floats* t, Floats* g) {
    const Floats a = (t[1] + t[2]) * (-1.f / 6), c = t[3] + t[4];
    g[0] = t[0] * 0.25f + a + c * (1.f / 24);
    g[1] = (t[2] - t[1]) * (1.f / 6) + (t[3] - t[4]) * (1.f / 12);
    g[2] = a + c * (1.f / 6) + t[5];
  }
};

struct OutputTransform {
  static constexpr int kIn = 6, kOut = 4;
  RGBW_INLINE void apply(const Floats* t, Floats* y) {
    const Floats a = t[1] + t[2], b = t[1] - t[2], c = t[3] + t[4], e = t[3] - t[4];
    y[0] = t[0] + a + c, y[1] = b + 2 * e, y[2] = a + 4 * c, y[3] = b + 8 * e + t[5];
  }
};

struct OutputAdjoint {
  static constexpr int kIn = 4, kOut = 6;
  RGBW_INLINE void apply(const Floats* y, Floats* t) {
    const Floats a = y[0] + y[2], b = y[1] + y[3], c = y[0] + 4 * y[2], e = y[1] + 4 * y[3];
    t[0] = y[0], t[1] = a + b, t[2] = a - b, t[3] = c + 2 * e, t[4] = c - 2 * e, t[5] = y[3];
  }
};

// Applies a transform along both axes: read(row, column) in, write(row, column, value) out.
template <class Transform, class Read, class Write>
RGBW_INLINE void transform_tile(Read read, Write write) {
  constexpr int kIn = Transform::kIn, kOut = Transform::kOut;
  Floats half[kIn][kOut], line[kIn], result[kOut];
  for (int row = 0; row < kIn; ++row) {
#pragma GCC unroll 6
    for (int column = 0; column < kIn; ++column) line[column] = read(row, column);
    Transform::apply(line, half[row]);
  }
  for (int column = 0; column < kOut; ++column) {
#pragma GCC unroll 6
    for (int row = 0; row < kIn; ++row) line[row] = half[row][column];
    Transform::apply(line, result);
#pragma GCC unroll 6
    for (int row = 0; row < kOut; ++row) write(row, column, result[row]);
  }
}

// One matrix for each of the 36 points, spaced so that they fall in different cache sets.
struct PointMatrices {
  float* at(int point) const { return memory + point * step; }
  float* memory;
  int64_t step;
};

struct Tile {
  int64_t sample, top, left;
};

class Winograd {
 public:
  explicit Winograd(const ConvArgs& args)
      : args_(args),
        height_(args.height + 2 * args.padding - 2),
        width_(args.width + 2 * args.padding - 2),
        tiles_(args.batch * divide_up(height_, 4) * divide_up(width_, 4)) {}

  void convolve(int threads) const {
    const int ins = args_.in_channels, outs = args_.out_channels;
    // Few tiles stay in cache beside small filters; large filters are fetched once for many.
    const int block = ins * outs > 128 * 128 ? 48 : 24;
    const int64_t filter_step = spaced(ins * outs);
    const int64_t step = spaced(block * larger(ins, outs));
    const PointMatrices filters{workspace(kPoints * filter_step + threads * (kPoints + 1) * step),
                                filter_step};
    parallel_for(outs / kLanes, threads, [&](int64_t group) {
      for (int in = 0; in < ins; ++in) transform_filter(in, group * kLanes, filters);
    });
    prefer_huge_pages(args_.output, args_.batch * height_ * width_ * outs * sizeof(float));

    parallel_shares(tiles_, threads, [&](int worker, int64_t begin, int64_t end) {
      // Each point's products overwrite the data of the point before, which is still in cache.
      const PointMatrices products{filters.at(kPoints) + worker * (kPoints + 1) * step, step};
      const PointMatrices data{products.at(1), step};
      for (; begin < end; begin += block) {
        const int count = smaller<int64_t>(block, end - begin);
        for (int t = 0; t < count; ++t) {
          transform_input(tile(begin + t), data.at(0) + t * ins, data.step);
        }
        for (int point = 0; point < kPoints; ++point) {
          // The next block's input arrives from memory while this one is multiplied.
          for (int row = point; row < 4 * block; row += kPoints) {
            const uintptr_t next = unread_input(tile(begin + block + row / 4), row % 4);
            for (int byte = 0; byte < 16 * ins; byte += 64) {
              __builtin_prefetch(reinterpret_cast<const void*>(next + byte));
            }
          }
          multiply({data.at(point), ins, 1, filters.at(point), kPanel, kPanel * ins,
                    products.at(point), outs, ins},
                   count, outs);
        }
        for (int t = 0; t < count; ++t) {
          write_output(tile(begin + t), products.at(0) + t * outs, products.step);
        }
      }
    });
  }

  // Each thread owns whole points, so the sums do not depend on the thread count.
  void weight_gradient(int threads) const {
    const int ins = args_.in_channels, outs = args_.out_channels;
    const int64_t in_step = spaced(ins), out_step = spaced(outs);
    const int64_t steps[] = {spaced(kGradientTiles * in_step), spaced(kGradientTiles * out_step),
                             spaced(ins * outs)};
    const PointMatrices data{workspace(kPoints * (steps[0] + steps[1] + steps[2])), steps[0]};
    const PointMatrices errors{data.at(kPoints), steps[1]}, sums{errors.at(kPoints), steps[2]};
    for (int64_t begin = 0; begin < tiles_; begin += kGradientTiles) {
      const int count = smaller<int64_t>(kGradientTiles, tiles_ - begin);
      parallel_for(count, threads, [&](int64_t t) {
        transform_input(tile(begin + t), data.at(0) + t * in_step, data.step);
        transform_error(tile(begin + t), errors.at(0) + t * out_step, errors.step);
      });
      parallel_for(kPoints, threads, [&](int64_t point) {
        multiply({errors.at(point), 1, out_step, data.at(point), in_step, kPanel, sums.at(point),
                  ins, count, nullptr, begin > 0},
                 outs, ins);
      });
      // The point (1, 1) of a transformed error is the sum over its tile.
      for (int out = 0; out < outs; out += kLanes) {
        Floats sum = begin ? load(args_.bias + out) : Floats{};
        for (int t = 0; t < count; ++t) sum += load(errors.at(7) + t * out_step + out);
        store(args_.bias + out, sum);
      }
    }
    parallel_for(outs, threads, [&](int64_t out) {
      for (int in = 0; in < ins; in += kLanes) {
        transform_tile<FilterAdjoint>(
            [&](int i, int j) RGBW_LAMBDA { return load(sums.at(6 * i + j) + out * ins + in); },
            [&](int i, int j, Floats value)
                RGBW_LAMBDA { store(args_.weight + (out * 9 + 3 * i + j) * ins + in, value); });
      }
    });
  }

 private:
  Tile tile(int64_t number) const {
    const int64_t across = divide_up(width_, 4), down = divide_up(height_, 4);
    return {number / (across * down), number / across % down * 4, number % across * 4};
  }

  // The address of the four pixels in `row` of a tile's input that earlier tiles have not read.
  uintptr_t unread_input(Tile at, int row) const {
    const int64_t y = at.top + row + 2 - args_.padding, x = at.left + 2 - args_.padding;
    return reinterpret_cast<uintptr_t>(args_.input) +
           ((at.sample * args_.height + y) * args_.width + x) * args_.in_channels * sizeof(float);
  }

  void transform_filter(int in, int out, const PointMatrices& filters) const {
    const int ins = args_.in_channels, outs = args_.out_channels;
    float* target = filters.at(0) + out / kPanel * kPanel * ins + in * kPanel + out % kPanel;
    transform_tile<FilterTransform>(
        [&](int i, int j) RGBW_LAMBDA {
          const int tap = 3 * i + j;
          if (args_.transposed) return load(args_.weight + (in * 9 + 8 - tap) * outs + out);
          Floats taps;
          for (int lane = 0; lane < kLanes; ++lane) {
            taps[lane] = args_.weight[((out + lane) * 9 + tap) * ins + in];
          }
          return taps;
        },
        [&](int i, int j, Floats value)
            RGBW_LAMBDA { store(target + (6 * i + j) * filters.step, value); });
  }

  // Transforms every channel of the patch at `corner` of a channels-last image, which is zero
  // outside, after a leaky ReLU of the given slope.
  template <class Transform>
  static void transform_patch(const float* image, int64_t height, int64_t width, int channels,
                              Tile corner, float slope, float* target, int64_t step) {
    const int64_t first = ((corner.sample * height + corner.top) * width + corner.left) * channels;
    const auto run = [&](bool inside, bool activate) RGBW_LAMBDA {
      for (int channel = 0; channel < channels; channel += kLanes) {
        transform_tile<Transform>(
            [&](int i, int j) RGBW_LAMBDA {
              const uint64_t y = corner.top + i, x = corner.left + j;
              if (!inside && (y >= uint64_t(height) || x >= uint64_t(width))) return Floats{};
              const Floats value = load(image + (first + (i * width + j) * channels + channel));
              return activate ? larger(value, value * slope) : value;
            },
            [&](int i, int j, Floats value)
                RGBW_LAMBDA { store(target + (6 * i + j) * step + channel, value); });
      }
    };
    const bool inside = corner.top >= 0 && corner.top + Transform::kIn <= height &&
                        corner.left >= 0 && corner.left + Transform::kIn <= width;
    !inside ? run(false, true) : slope == 1 ? run(true, false) : run(true, true);
  }

  void transform_input(Tile at, float* target, int64_t step) const {
    const Tile corner{at.sample, at.top - args_.padding, at.left - args_.padding};
    transform_patch<DataTransform>(args_.input, args_.height, args_.width, args_.in_channels,
                                   corner, args_.transposed ? 1 : args_.slope, target, step);
  }

  void transform_error(Tile at, float* target, int64_t step) const {
    transform_patch<OutputAdjoint>(args_.output, height_, width_, args_.out_channels, at, 1, target,
                                   step);
  }

  void write_output(Tile at, const float* products, int64_t step) const {
    const ConvArgs args = args_;
    const int64_t rows = height_ - at.top, columns = width_ - at.left, width = width_;
    const int64_t first = ((at.sample * height_ + at.top) * width + at.left) * args.out_channels;
    for (int channel = 0; channel < args.out_channels; channel += kLanes) {
      const Floats bias = args.bias ? load(args.bias + channel) : Floats{};
      transform_tile<OutputTransform>(
          [&](int i, int j) RGBW_LAMBDA { return load(products + (6 * i + j) * step + channel); },
          [&](int i, int j, Floats value) RGBW_LAMBDA {
            if (i >= rows || j >= columns) return;
            const int64_t offset = first + (i * width + j) * args.out_channels + channel;
            value += bias;
            if (args.gate) value = load(args.gate + offset) > 0 ? value : value * args.slope;
            if (args.addend) value += load(args.addend + offset);
            store(args.output + offset, value);
          });
    }
  }

  const ConvArgs& args_;
  const int64_t height_, width_, tiles_;
};

void run_conv(const ConvArgs& args, int threads) { Winograd(args).convolve(threads); }

void run_conv_weight_gradient(const ConvArgs& args, int threads) {
  Winograd(args).weight_gradient(threads);
}

}  // namespace
}  // namespace rgbw
