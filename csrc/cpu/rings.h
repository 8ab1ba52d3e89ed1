// The few rows of a layer that exist at one time.
#pragma once

#include "cpu/planes.h"

namespace rgbw {
namespace {

// The latest rows of a channels-last image, with zeros to the left and right.
struct Ring {
  int rows = 0, channels = 0;
  int64_t stride = 0;
  float* memory = nullptr;

  Ring() = default;
  Ring(int row_count, int width, int channel_count, Arena& arena)
      : rows(row_count),
        channels(channel_count),
        stride(spaced((width + 5) * channels)),
        memory(arena.take(rows * stride)) {
    if (memory) std::memset(memory, 0, rows * stride * sizeof(float));
  }
  float* at(int y, int x) const { return memory + y % rows * stride + (x + 1) * channels; }
};

// The rows that a layer works on now, and the part of them that later layers need.
struct Band {
  int first, rows, margin;
  int box_top, box_left, box_bottom, box_right, height, width;

  int top() const { return larger(first, larger(box_top - margin, 0)); }
  int bottom() const { return smaller(first + rows, smaller(box_bottom + margin, height)); }
  int left() const { return larger(box_left - margin, 0); }
  int right() const { return smaller(box_right + margin, width); }
  int columns() const { return right() - left(); }

  Band scaled(int up, int down) const {
    const auto at = [&](int value) { return value * up / down; };
    return {at(first),      at(rows),      at(margin), at(box_top), at(box_left),
            at(box_bottom), at(box_right), at(height), at(width)};
  }
};

}  // namespace
}  // namespace rgbw
