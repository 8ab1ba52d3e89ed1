// The passes of batch norm and leaky ReLU, in place. Sums are kept for each row of pixels, so
// they do not depend on the thread count. rgbw_isp/ops/norm.py has the algebra between passes.
#pragma once

#include "cpu/kernels.h"
#include "cpu/runtime.h"
#include "cpu/simd.h"

namespace rgbw {
namespace {

// Calls body(offset, channel, inner, add) on every vector; add(a, b) adds to the row's two sums.
template <class Body>
void for_channel_vectors(const NormArgs& args, int threads, Body body) {
  parallel_for(args.height, threads, [=](int64_t row) {
    const int channels = args.channels, margin = args.margin;
    float* sums = args.sums + row * 2 * channels;
    std::memset(sums, 0, 2 * channels * sizeof(float));
    const bool inner_row = row >= margin && row < args.height - margin;
    for (int64_t column = 0; column < args.width; ++column) {
      const float inner = inner_row && column >= margin && column < args.width - margin;
      for (int channel = 0; channel < channels; channel += kLanes) {
        body((row * args.width + column) * channels + channel, channel, inner,
             [&](Floats first, Floats second) RGBW_LAMBDA {
               store(sums + channel, load(sums + channel) + first);
               store(sums + channels + channel, load(sums + channels + channel) + second);
             });
      }
    }
  });
}

void run_norm(const NormArgs& args, int threads) {
  for_channel_vectors(args, threads, [args](int64_t at, int channel, float inner, auto add) {
    Floats value = load(args.image + at);
    if (args.output) {
      value = value * load(args.factors + channel) + load(args.factors + args.channels + channel);
      value = larger(value, value * args.slope);
      store(args.output + at, value);
    }
    add(value * inner, value * value * inner);
  });
}

void run_norm_gradient(const NormArgs& args, int threads) {
  prefer_huge_pages(args.output, args.height * args.width * args.channels * sizeof(float));
  const float inverse_slope = 1 / args.slope;
  for_channel_vectors(args, threads, [=](int64_t at, int channel, float inner, auto add) {
    const auto factor = [&](int number) RGBW_LAMBDA {
      return load(args.factors + number * args.channels + channel);
    };
    const Floats value = load(args.image + at);
    const Floats outer = load(args.gradient + at) + inner * (value * factor(0) + factor(1));
    const Floats gradient = value > 0 ? outer : outer * args.slope;
    const Floats normed = smaller(value, value * inverse_slope);
    if (!args.output) return add(gradient, gradient * normed);
    store(args.output + at, gradient * factor(2) + inner * (normed * factor(3) + factor(4)));
  });
}

}  // namespace
}  // namespace rgbw
