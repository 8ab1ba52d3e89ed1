// The merger's inputs. rgbw_isp/nn/merger.py is the plain twin of this file, and gives the reasons.
#pragma once

#include "cpu/cells.h"
#include "cpu/network_args.h"

namespace rgbw {
namespace {

class BurstFront {
 public:
  static constexpr int kMatrix = 4, kPull = 10, kEvidence = 13;

  BurstFront(const NetworkArgs& args, Arena& arena)
      : args_(args),
        height_(args.height / 2),
        width_(args.width / 2),
        sharp_(height_, width_, arena),
        variance_(height_, width_, arena),
        local_(height_, width_, arena),
        smooth_(height_, width_, arena),
        line_(1, width_, arena) {}

  void prepare() const {
    for (int c = 0; c < 3; ++c) {
      average_cells([&](int y, int x, int site) RGBW_LAMBDA { return estimate(c, y, x, site); });
      blur_into(smooth_[c], Blur<2>(0.8f), [](int, int, Floats mean) { return mean; });
    }
    average_cells([&](int y, int x, int site) RGBW_LAMBDA { return precision(y, x, site); });
    blur_into(variance_, Blur<3>(1.2f), [](int, int, Floats mean) { return 1 / (mean + 1e-3f); });
    average_cells([&](int y, int x, int site) RGBW_LAMBDA {
      const Floats factor = scale(y, x, site);
      Floats spread{};
      for (int c = 0; c < 3; ++c) {
        const Floats pull = factor * sum(6 + c, y, x, site), own = detail(c, y, x, site);
        spread += pull * pull + 0.04f * own * own;
      }
      return spread;
    });
    blur_into(local_, Blur<3>(1.2f),
              [&](int y, int x, Floats mean) { return square_root(mean + variance_.at(y, x)); });
  }

  template <class Put>
  __attribute__((always_inline)) void write_site(int y, int x, int site, Put put) const {
    const Floats contrast = local_.enlarged(y, x, site / 2, site % 2), inverse = 1 / contrast;
    const Floats factor = scale(y, x, site), others = sum(9, y, x, site);
    Floats matrix[6], ridged[6], pull[3], solved[3];
    for (int n = 0; n < 6; ++n) {
      matrix[n] = factor * sum(n, y, x, site), ridged[n] = matrix[n] + (n < 3 ? 0.02f : 0.f);
    }
    for (int c = 0; c < 3; ++c) pull[c] = factor * sum(6 + c, y, x, site) * inverse;
    solve_symmetric(ridged, pull, solved);

    for (int c = 0; c < 3; ++c) {
      const Floats smooth = smooth_[c].enlarged(y, x, site / 2, site % 2);
      put(2 * smooth / (magnitude(smooth) + 2 * contrast) - 1);
    }
    for (int c = 0; c < 3; ++c) put(0.5f * solved[c]);
    for (int n = 0; n < 6; ++n) put(3 * matrix[n] - 1.f / 3);
    for (int c = 0; c < 3; ++c) put(0.4f * detail(c, y, x, site) * inverse);
    put(2 * square_root(variance_.enlarged(y, x, site / 2, site % 2)) * inverse - 1);
    put(2 * others / (others + 3) - 1);
    put(broadcast(args_.merged_before ? 1.f : 0.f));

    for (int c = 0; c < 3; ++c) put(estimate(c, y, x, site));
    put(smaller(others, broadcast(1.f)) * contrast);
    for (int n = 0; n < 6; ++n) put(matrix[n]);
    for (int c = 0; c < 3; ++c) put(pull[c]);
  }

  static void descend(const Cell4* evidence, Cell4* detail) {
    const Cell4 *a = evidence + kMatrix, *pull = evidence + kPull;
    const Cell4 r = detail[0], g = detail[1], b = detail[2];
    detail[0] = pull[0] - (a[0] * r + a[3] * g + a[4] * b);
    detail[1] = pull[1] - (a[3] * r + a[1] * g + a[5] * b);
    detail[2] = pull[2] - (a[4] * r + a[5] * g + a[2] * b);
  }

  static void settle(const Cell4* evidence, Cell4* detail, const Cell4* trust) {
    Cell4 left[3] = {detail[0], detail[1], detail[2]};
    descend(evidence, left);
    for (int c = 0; c < 3; ++c) detail[c] += (trust[c] + 0.5f) * left[c];
  }

 private:
  __attribute__((always_inline)) Floats read(const float* planes, int number, int y, int x,
                                             int site) const {
    const int64_t first = number * args_.plane_stride + (2 * y + site / 2) * args_.stride + 2 * x;
    return load_site(planes + first, site);
  }
  Floats estimate(int c, int y, int x, int site) const {
    return read(args_.estimate, c, y, x, site);
  }
  Floats sum(int n, int y, int x, int site) const { return read(args_.sums, n, y, x, site); }

  Floats precision(int y, int x, int site) const {
    Floats total{};
    for (int n = 0; n < 6; ++n) total += (n < 3 ? 1.f : 2.f) * sum(n, y, x, site);
    return total;
  }
  Floats scale(int y, int x, int site) const {
    const Floats variance = variance_.enlarged(y, x, site / 2, site % 2);
    return variance / (1 + 0.25f * variance * precision(y, x, site));
  }
  Floats detail(int c, int y, int x, int site) const {
    return estimate(c, y, x, site) - smooth_[c].enlarged(y, x, site / 2, site % 2);
  }

  template <class Value>
  void average_cells(Value value) const {
    for (int y = 0; y < height_; ++y) {
      for (int x = 0; x < width_; x += kLanes) {
        sharp_.set(y, x,
                   0.25f * (value(y, x, 0) + value(y, x, 1) + value(y, x, 2) + value(y, x, 3)));
      }
    }
  }

  // Blurs the latest averages, and maps them with `finish`.
  template <int kReach, class Finish>
  void blur_into(const Plane& target, const Blur<kReach>& blur, Finish finish) const {
    for (int y = 0; y < height_; ++y) {
      blur.prepare(sharp_, y, line_);
      for (int x = 0; x < width_; x += kLanes) target.set(y, x, finish(y, x, blur.at(line_, x)));
      target.repeat_edges(y);
    }
  }

  const NetworkArgs& args_;
  const int height_, width_;
  const Plane sharp_, variance_, local_;
  const Planes<3> smooth_;
  const Plane line_;
};

}  // namespace
}  // namespace rgbw
