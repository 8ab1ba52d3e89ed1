// All the per-pixel colour stages of a pipeline, in one pass over memory.
#pragma once

#include "cpu/grid.h"
#include "cpu/kernels.h"
#include "cpu/runtime.h"
#include "cpu/storage.h"

namespace rgbw {
namespace {

// The table is indexed by the square root, where gamma curves are nearly straight.
RGBW_INLINE Floats apply_curve(const PixelStep& step, Floats value) {
  const Floats position = square_root(clamp_unit(value * (1 / step.values[0]))) * kCurveSteps;
  const Ints index = smaller(__builtin_convertvector(position, Ints), Ints{} + (kCurveSteps - 1));
  Floats below, above;
#pragma GCC unroll 16
  for (int lane = 0; lane < kLanes; ++lane) {
    below[lane] = step.table[index[lane]], above[lane] = step.table[index[lane] + 1];
  }
  return below + (above - below) * (position - __builtin_convertvector(index, Floats));
}

// The levels at which the channels clipped. A grid holds the gains that lens shading gave them.
RGBW_INLINE Rgb<Floats> clip_levels(const PixelStep& step, Span span) {
  const float* v = step.values;
  if (!step.table) return {broadcast(v[0]), broadcast(v[1]), broadcast(v[2])};
  const Grid grid(step, span);
  return {v[0] * grid.along(0), v[1] * grid.along(1), v[2] * grid.along(2)};
}

// A clipped channel is only a lower bound. Alone, it is raised to the mean of the other two; with
// another, to the largest of the three, so that a fully clipped pixel is white and not pink.
RGBW_INLINE Rgb<Floats> rebuild_highlights(Rgb<Floats> levels, Rgb<Floats> color) {
  const auto clipped = [](Floats value, Floats level) RGBW_LAMBDA {
    return clamp_unit(value / (0.03f * level) - 0.96f / 0.03f);
  };
  const Floats r = clipped(color.r, levels.r), g = clipped(color.g, levels.g);
  const Floats b = clipped(color.b, levels.b);
  const Floats several = larger(smaller(r, g), smaller(larger(r, g), b));
  const Floats sum = color.r + color.g + color.b, top = larger(larger(color.r, color.g), color.b);
  const auto raise = [&](Floats value, Floats amount) RGBW_LAMBDA {
    const Floats alone = larger(value, 0.5f * (sum - value));
    return value + amount * (alone + several * (top - alone) - value);
  };
  return {raise(color.r, r), raise(color.g, g), raise(color.b, b)};
}

RGBW_INLINE Rgb<Floats> apply_step(const PixelStep& step, Rgb<Floats> color, Span span) {
  const float* v = step.values;
  const auto row = [&](const float* m)
                       RGBW_LAMBDA { return m[0] * color.r + m[1] * color.g + m[2] * color.b; };
  switch (step.kind) {
    case PixelStepKind::kMatrix:
      return {row(v), row(v + 3), row(v + 6)};
    case PixelStepKind::kClip: {
      const Rgb<Floats> levels = clip_levels(step, span);
      const Floats top = smaller(smaller(levels.r, levels.g), levels.b);
      return {smaller(color.r, top), smaller(color.g, top), smaller(color.b, top)};
    }
    case PixelStepKind::kHighlights:
      return rebuild_highlights(clip_levels(step, span), color);
    case PixelStepKind::kGainTable: {
      const Floats gain = table_gain(step, color, span);
      return {gain * color.r, gain * color.g, gain * color.b};
    }
    default:
      return {apply_curve(step, color.r), apply_curve(step, color.g), apply_curve(step, color.b)};
  }
}

template <class T>
struct Quantised {
  using Stored = T;
  using Real = float;
  RGBW_INLINE Vector<T> encode(Floats value) {
    const Floats scaled = clamp_unit(value) * float{T(~0)} + 0.5f;
    return __builtin_convertvector(__builtin_convertvector(scaled, Ints), Vector<T>);
  }
};

RGBW_INLINE Rgb<Floats> read_pixels(const DevelopArgs& args, const float* at, int count) {
  if (args.column_stride == 3 && args.channel_stride == 1) {
    return RgbImage<Native<float>, true>{const_cast<float*>(at), 0}.read(0, count);
  }
  const auto channel = [&](const float* first) RGBW_LAMBDA {
    if (args.column_stride == 1) return load(first, count);
    Floats values{};
    for (int lane = 0; lane < count; ++lane) values[lane] = first[lane * args.column_stride];
    return values;
  };
  return {channel(at), channel(at + args.channel_stride), channel(at + 2 * args.channel_stride)};
}

RGBW_INLINE Rgb<Floats> read_warped(const DevelopArgs& args, Span span) {
  const Grid grid(args.steps[0], span);
  const auto channel = [&](int c) RGBW_LAMBDA {
    return read_moved(args.input + c * args.channel_stride, grid, 2 * c, span);
  };
  return {channel(0), channel(1), channel(2)};
}

template <class Format>
void develop_as(const DevelopArgs args, int threads) {
  // A turned image is read down its columns, which stay in cache only if the runs are short.
  constexpr int kBand = 16, kRun = 256, kVectors = kRun / kLanes;
  const bool turned = args.column_stride > 3 || args.column_stride < -3;
  const int64_t band = turned ? kBand : 1, runs = divide_up(args.width, kRun);
  const bool warps = args.step_count && args.steps[0].kind == PixelStepKind::kWarp;
  const RgbImage<Format, true> output{static_cast<typename Format::Stored*>(args.output), 0};
  parallel_for(divide_up(args.height, band) * runs, threads, [=](int64_t number) {
    const int64_t top = number / runs * band, left = number % runs * kRun;
    const int64_t columns = smaller<int64_t>(kRun, args.width - left);
    for (int64_t y = top; y < smaller(top + band, args.height); ++y) {
      const float* row = args.input + y * args.row_stride + left * args.column_stride;
      const auto span = [&](int64_t x) RGBW_LAMBDA {
        const int count = smaller<int64_t>(kLanes, columns - x);
        return Span{y, left + x, args.height, args.width, count};
      };
      Rgb<Floats> colors[kVectors];
      if (warps) {
        for (int x = 0; x < columns; x += kLanes) colors[x / kLanes] = read_warped(args, span(x));
      } else {
        for_vectors(0, columns, [&](int64_t x, int count) RGBW_LAMBDA {
          colors[x / kLanes] = read_pixels(args, row + x * args.column_stride, count);
        });
      }
      for (int k = warps; k < args.step_count; ++k) {
        const PixelStep step = args.steps[k];
        for (int i = 0; i < divide_up(columns, kLanes); ++i)
          colors[i] = apply_step(step, colors[i], span(i * kLanes));
      }
      for_vectors(0, columns, [&](int64_t x, int count) RGBW_LAMBDA {
        output.write(y * args.width + left + x, count, colors[x / kLanes]);
      });
    }
  });
}

void run_develop(const DevelopArgs& args, int threads) {
  if (args.output_bytes == 1) return develop_as<Quantised<uint8_t>>(args, threads);
  if (args.output_bytes == 2) return develop_as<Quantised<uint16_t>>(args, threads);
  develop_as<Native<float>>(args, threads);
}

}  // namespace
}  // namespace rgbw
