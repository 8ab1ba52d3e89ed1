// The demosaicer's inputs. rgbw_isp/nn/features.py and smooth_color.py are the plain twins of this
// file, and give the reasons. Everything here is at half resolution: a cell is 2x2 sites.
#pragma once

#include "cpu/cells.h"
#include "cpu/network_args.h"

namespace rgbw {
namespace {

RGBW_INLINE Floats clamped(Floats value, float limit) {
  return smaller(larger(value, broadcast(-limit)), broadcast(limit));
}

// One of the four sites in each of kLanes cells, as `Sites` describes them.
struct SiteVectors {
  Floats raw, response[3], read_variance, shot, doubt, bound;

  Floats sense(const Floats* rgb) const {
    return response[0] * rgb[0] + response[1] * rgb[1] + response[2] * rgb[2];
  }
  Floats variance(Floats signal) const { return read_variance + shot * larger(signal, Floats{}); }
};

class SiteReader {
 public:
  explicit SiteReader(const NetworkArgs& args) : args_(args) {
    for (int k = 0; k < args.filters; ++k) {
      for (int column = 0; column < kSiteColumns; ++column) {
        columns_[column].values[k] = args.site_table[k * kSiteColumns + column];
      }
    }
  }

  // Sites with any of the `dropped` flags read as missing.
  SiteVectors at(int y, int x, int site, int dropped = kMissing | kSaturated) const {
    const int64_t first = (2 * y + site / 2) * args_.stride + 2 * x;
    const Bits pairs = widen(load(reinterpret_cast<const uint16_t*>(args_.codes + first)));
    const Ints code = (Ints)(site % 2 ? pairs >> 8 : pairs), used = (code & dropped) == 0;
    const auto column = [&](int number) RGBW_LAMBDA {
      return used ? look_up(columns_[number], code & 15, args_.filters) : Floats{};
    };
    const Floats sample = load_site(args_.samples + first, site), one = broadcast(1.f);
    return {used ? column(0) * sample : Floats{},
            {column(1), column(2), column(3)},
            column(4),
            column(5),
            column(6),
            (code & kSaturated) != 0 ? one
            : (code & kCutOff) != 0  ? -one
                                     : Floats{}};
  }

 private:
  const NetworkArgs& args_;
  FilterTable<float> columns_[kSiteColumns];
};

// The least-squares colour of a window's nine moments, with its chroma pulled towards the prior's.
template <class T, class V>
RGBW_INLINE void solve_color(const V* moments, const V* prior, T strength, V* color) {
  constexpr T kPullToLevel = 1e-3;
  const T diagonal = strength * (T(2) / 3 + kPullToLevel), beside = strength / 3;
  const V grey = (prior[0] + prior[1] + prior[2]) * (T(1) / 3);
  V matrix[6], sums[3];
  for (int c = 0; c < 3; ++c) {
    matrix[c] = moments[c] + diagonal, matrix[3 + c] = moments[3 + c] - beside;
    sums[c] = moments[6 + c] + strength * (prior[c] * (1 + kPullToLevel) - grey);
  }
  solve_symmetric(matrix, sums, color);
}

class SiteFront {
 public:
  static constexpr int kResidual = 4, kResponse = 5, kEvidence = 8;

  SiteFront(const NetworkArgs& args, Arena& arena)
      : sites_(args),
        limit_(args.feature_limit),
        height_(args.height / 2),
        width_(args.width / 2),
        moments_(height_, width_, arena),
        wide_moments_(height_ / 2, width_ / 2, arena),
        wide_(height_ / 2, width_ / 2, arena),
        narrow_(height_, width_, arena),
        lines_(1, width_, arena),
        wide_lines_(1, width_ / 2, arena),
        wide_row_(1, width_, arena) {}

  // Makes the smooth planes of the whole window.
  void prepare() const {
    sum_moments();
    solve_wide_colors();
    solve_narrow_colors();
    measure_energy();
    compare_scales();
  }

  template <class Put>
  __attribute__((always_inline)) void write_site(int y, int x, int site, Put put) const {
    const SiteVectors s = sites_.at(y, x, site), all = sites_.at(y, x, site, kMissing);
    Floats base[3];
    base_at(y, x, site, base);
    const Floats contrast = local().enlarged(y, x, site / 2, site % 2), inverse = 1 / contrast;
    const Floats smooth = s.sense(base), residual = (s.raw - smooth) * inverse;
    const Floats mismatch = s.doubt * magnitude(smooth);

    put(residual);
    for (int c = 0; c < 3; ++c) put(1.5f * s.response[c] * residual);
    for (int c = 0; c < 3; ++c) put(2 * s.response[c] - 2.f / 3);
    put(1.5f * square_root(s.variance(smooth)) * inverse);
    for (int n = 0; n < 7; ++n) put(coarse(n).enlarged(y, x, site / 2, site % 2));
    put(s.bound);
    put(s.bound > 0 ? 0.5f * clamped((all.raw - all.sense(base)) * inverse, 4) : Floats{});
    put(3 * mismatch / (mismatch + contrast));

    for (int c = 0; c < 3; ++c) put(base[c]);
    put(contrast);
    put(residual);
    for (int c = 0; c < 3; ++c) put(s.response[c]);
  }

  // Replaces a proposed detail by the direction in which the samples pull it.
  static void descend(const Cell4* evidence, Cell4* detail) {
    const Cell4 error = error_of(evidence, detail);
    for (int c = 0; c < 3; ++c) detail[c] = error * evidence[kResponse + c];
  }

  // Adds to each colour its share of what is left of its own site's sample.
  static void settle(const Cell4* evidence, Cell4* detail, const Cell4* trust) {
    const Cell4 error = error_of(evidence, detail);
    for (int c = 0; c < 3; ++c) detail[c] += (trust[c] + 0.5f) * error;
  }

 private:
  static Cell4 error_of(const Cell4* evidence, const Cell4* detail) {
    const Cell4* c = evidence + kResponse;
    return evidence[kResidual] - (c[0] * detail[0] + c[1] * detail[1] + c[2] * detail[2]);
  }

  // Once the colours are solved, the moments' planes are used again.
  const Plane& coarse(int number) const { return moments_[number]; }
  const Plane& local() const { return moments_[7]; }
  const Plane& energy() const { return moments_[8]; }

  void sum_moments() const {
    for (int y = 0; y < height_; ++y) {
      for (int x = 0; x < width_; x += kLanes) {
        Floats sums[9] = {};
#pragma GCC unroll 4
        for (int site = 0; site < 4; ++site) {
          const SiteVectors s = sites_.at(y, x, site);
          const Floats* c = s.response;
          const Floats weight = 0.25f / (1 + 100 * s.doubt * s.doubt);
          const Floats terms[9] = {c[0] * c[0],  c[1] * c[1],  c[2] * c[2],
                                   c[0] * c[1],  c[0] * c[2],  c[1] * c[2],
                                   c[0] * s.raw, c[1] * s.raw, c[2] * s.raw};
          for (int n = 0; n < 9; ++n) sums[n] += weight * terms[n];
        }
        for (int n = 0; n < 9; ++n) moments_[n].set(y, x, sums[n]);
      }
    }
  }

  void solve_wide_colors() const {
    using Doubles = Vector<double>;
    const Blur<3> blur(1.2f);
    for (int n = 0; n < 9; ++n) halve(moments_[n], wide_moments_[n]);
    for (int y = 0; y < height_ / 2; ++y) {
      for (int n = 0; n < 9; ++n) blur.prepare(wide_moments_[n], y, wide_lines_[n]);
      for (int x = 0; x < width_ / 2; x += kLanes) {
        Doubles moments[9], black[3] = {}, color[3];
        for (int n = 0; n < 9; ++n) {
          moments[n] = __builtin_convertvector(blur.at(wide_lines_[n], x), Doubles);
        }
        solve_color(moments, black, 1e-4, color);
        for (int c = 0; c < 3; ++c) wide_[c].set(y, x, __builtin_convertvector(color[c], Floats));
      }
      for (int c = 0; c < 3; ++c) wide_[c].repeat_edges(y);
    }
  }

  void solve_narrow_colors() const {
    const Blur<2> blur(0.8f);
    for (int y = 0; y < height_; ++y) {
      for (int n = 0; n < 9; ++n) blur.prepare(moments_[n], y, lines_[n]);
      for (int c = 0; c < 3; ++c) enlarge_row(wide_[c], y, wide_row_[c].row(0));
      for (int x = 0; x < width_; x += kLanes) {
        Floats moments[9], wide[3], color[3];
        for (int n = 0; n < 9; ++n) moments[n] = blur.at(lines_[n], x);
        for (int c = 0; c < 3; ++c) wide[c] = wide_row_[c].at(0, x);
        solve_color(moments, wide, 0.02f, color);
        for (int c = 0; c < 3; ++c) narrow_[c].set(y, x, color[c]);
      }
      for (int c = 0; c < 3; ++c) narrow_[c].repeat_edges(y);
    }
  }

  void base_at(int y, int x, int site, Floats* base) const {
    for (int c = 0; c < 3; ++c) base[c] = narrow_[c].enlarged(y, x, site / 2, site % 2);
  }

  void measure_energy() const {
    const Plane& unblurred = coarse(0);
    for (int y = 0; y < height_; ++y) {
      for (int x = 0; x < width_; x += kLanes) {
        Floats sum{}, base[3];
#pragma GCC unroll 4
        for (int site = 0; site < 4; ++site) {
          const SiteVectors s = sites_.at(y, x, site);
          base_at(y, x, site, base);
          const Floats smooth = s.sense(base);
          sum += (s.raw - smooth) * (s.raw - smooth) + s.variance(smooth);
        }
        unblurred.set(y, x, 0.25f * sum);
      }
    }
    const Blur<3> blur(1.2f);
    for (int y = 0; y < height_; ++y) {
      blur.prepare(unblurred, y, lines_[0]);
      for (int x = 0; x < width_; x += kLanes) {
        Floats level{};
        for (int c = 0; c < 3; ++c) level += narrow_[c].at(y, x) * narrow_[c].at(y, x);
        energy().set(y, x, blur.at(lines_[0], x) + 1e-7f * level + 1e-14f);
      }
    }
  }

  void compare_scales() const {
    const Blur<5> blur(2.0f);
    for (int y = 0; y < height_; ++y) {
      blur.prepare(energy(), y, lines_[0]);
      for (int c = 0; c < 3; ++c) enlarge_row(wide_[c], y, wide_row_[c].row(0));
      for (int x = 0; x < width_; x += kLanes) {
        const Floats contrast = square_root(energy().at(y, x));
        local().set(y, x, contrast);
        for (int c = 0; c < 3; ++c) {
          const Floats narrow = narrow_[c].at(y, x);
          coarse(c).set(y, x, clamped((narrow - wide_row_[c].at(0, x)) / contrast, limit_));
          coarse(3 + c).set(y, x,
                            clamped(narrow / (magnitude(narrow) + 4 * contrast) * 2 - 1, limit_));
        }
        coarse(6).set(y, x, clamped(logarithm(energy().at(y, x) / blur.at(lines_[0], x)), limit_));
      }
      for (int n = 0; n < 8; ++n) moments_[n].repeat_edges(y);
    }
  }

  const SiteReader sites_;
  const float limit_;
  const int height_, width_;
  const Planes<9> moments_, wide_moments_;
  const Planes<3> wide_, narrow_;
  const Planes<9> lines_, wide_lines_;
  const Planes<3> wide_row_;
};

}  // namespace
}  // namespace rgbw
