// The networks' small linear layers, as matrix products on blocks that stay in cache.
#pragma once

#include "cpu/linear_args.h"
#include "cpu/matmul.h"
#include "cpu/planes.h"
#include "cpu/runtime.h"

namespace rgbw {
namespace {

// From `count` pixels, whose rows are whole vectors and `row` floats apart, to planes.
inline void write_planes(const float* pixels, int row, int count, int channels, float* planes,
                         int64_t plane) {
  for (int first = 0; first < channels; first += kLanes) {
    for_vectors(0, count, [&](int64_t pixel, int size) RGBW_LAMBDA {
      Floats square[kLanes] = {}, next[kLanes];
      for (int n = 0; n < size; ++n) square[n] = load(pixels + (pixel + n) * row + first);
      // Interleaving its two halves log2(kLanes) times transposes a square.
#pragma GCC unroll 4
      for (int round = 1; round < kLanes; round *= 2) {
#pragma GCC unroll 8
        for (int n = 0; n < kLanes / 2; ++n) {
          next[2 * n] = shuffle<Alternate<0>>(square[n], square[n + kLanes / 2]);
          next[2 * n + 1] = shuffle<Alternate<1>>(square[n], square[n + kLanes / 2]);
        }
        for (int n = 0; n < kLanes; ++n) square[n] = next[n];
      }
      for (int n = 0; n < kLanes && first + n < channels; ++n) {
        store(planes + (first + n) * plane + pixel, square[n], size);
      }
    });
  }
}

void run_pointwise(const PointwiseArgs& args, int threads) {
  constexpr int kBlock = 192;
  const int ins = args.in_channels, outs = args.out_channels;
  const int padded = divide_up(outs, kPanel) * kPanel;
  const int64_t pixels = args.pixels, plane = spaced(kBlock);
  const bool direct = !args.planar_output && outs == padded;
  prefer_huge_pages(args.output, pixels * outs * sizeof(float));

  parallel_shares(divide_up(pixels, kBlock), threads, [&](int, int64_t block, int64_t end) {
    const Scratch<float> planes(ins * plane), results(kBlock * padded);
    for (; block < end; ++block) {
      const int64_t first = block * kBlock;
      const int count = smaller<int64_t>(kBlock, pixels - first);
      float* target = direct ? args.output + first * outs : results;
      Product product{
          args.input + first * ins, ins, 1, args.weight, padded, kPanel, target, padded, ins};
      if (args.planar_input) {
        // Copied, since planes that are a power of two apart would share one cache set.
        for (int in = 0; in < ins; ++in) {
          std::memcpy(planes + in * plane, args.input + in * pixels + first, count * sizeof(float));
        }
        product.a = planes, product.a_row = 1, product.a_column = plane;
      }
      product.bias = args.bias;
      multiply(product, count, padded);

      for (int pixel = 0; args.addend && pixel < count; ++pixel) {
        const float* addend = args.addend + (first + pixel) * outs;
        for (int out = 0; out < outs; ++out) target[pixel * padded + out] += addend[out];
      }
      if (args.planar_output) {
        write_planes(target, padded, count, outs, args.output + first, pixels);
      } else if (!direct) {
        for (int pixel = 0; pixel < count; ++pixel) {
          std::memcpy(args.output + (first + pixel) * outs, target + pixel * padded,
                      outs * sizeof(float));
        }
      }
    }
  });
}

void run_separable(const SeparableArgs& args, int threads) {
  const AxisFilter down = args.down, across = args.across;
  const int64_t strips = divide_up(down.outputs, kPanel);
  const int64_t panels = divide_up(across.outputs, kPanel), stride = spaced(across.outputs);

  parallel_shares(args.planes * strips, threads, [&](int, int64_t number, int64_t end) {
    const Scratch<float> filtered(down.depth * stride), results(kPanel * stride);
    for (; number < end; ++number) {
      const int64_t plane = number / strips, strip = number % strips, top = strip * kPanel;
      const float* source = args.input + (plane * down.inputs + down.firsts[strip]) * across.inputs;
      for (int64_t panel = 0; panel < panels; ++panel) {
        multiply({source + across.firsts[panel], across.inputs, 1,
                  across.weights + panel * across.depth * kPanel, kPanel, 0,
                  filtered + panel * kPanel, stride, across.depth},
                 down.depth, kPanel);
      }
      const int rows = smaller<int64_t>(kPanel, down.outputs - top);
      multiply({down.weights + strip * down.depth * kPanel, 1, kPanel, filtered, stride, kPanel,
                results, stride, down.depth},
               rows, panels * kPanel);
      for (int row = 0; row < rows; ++row) {
        std::memcpy(args.output + (plane * down.outputs + top + row) * across.outputs,
                    results + row * stride, across.outputs * sizeof(float));
      }
    }
  });
}

}  // namespace
}  // namespace rgbw
