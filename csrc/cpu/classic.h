// The demosaicer without a network, for any CFA.
//
// With its response scaled to sum to 1, a site records luma + g . chroma, where g is the response's
// two chroma components. Along an edge luma is smooth, so the second difference of the samples is
// about (the second difference of g) . chroma. Chroma is the local least-squares solution of these
// equations, with rows and columns weighted by how well each fits; on a Bayer array this is
// directional colour-difference interpolation. Luma is then read off each site and denoised by
// non-local means.
#pragma once

#include "cpu/kernels.h"
#include "cpu/runtime.h"
#include "cpu/simd.h"

namespace rgbw {
namespace {

template <int kReach>
struct Gaussian {
  explicit Gaussian(float sigma) {
    float sum = 0;
    for (int i = 0; i <= kReach; ++i) {
      sum += (i ? 2 : 1) * (taps[i] = __builtin_expf(-0.5f * i * i / (sigma * sigma)));
    }
    for (float& tap : taps) tap /= sum;
  }

  RGBW_LAMBDA Floats operator()(const float* at, int step) const {
    Floats sum = taps[0] * load(at);
#pragma GCC unroll 8
    for (int i = 1; i <= kReach; ++i) sum += taps[i] * (load(at - i * step) + load(at + i * step));
    return sum;
  }

  float taps[kReach + 1];
};

struct Chroma {
  Floats u, v;
};

// The normal equations [uu uv; uv vv] chroma = [uh vh].
struct Moments {
  Floats uu, uv, vv, uh, vh;

  RGBW_LAMBDA Chroma solve(Floats ridge, Chroma prior) const {
    const Floats a = uu + ridge, d = vv + ridge, p = uh + ridge * prior.u, q = vh + ridge * prior.v;
    const Floats inverse = 1 / (a * d - uv * uv);
    return {(d * p - uv * q) * inverse, (a * q - uv * p) * inverse};
  }
};

// An orthonormal basis of the colours that sum to zero: (1, 0, -1) and (1, -2, 1), scaled.
constexpr float kU = 0.70710678f, kV = 0.40824829f;

// Works on one tile at a time. Its planes are flat arrays with a border; each pass leaves a few
// more of the outer rows and columns meaningless, and the border is wide enough for them all.
class ClassicTile {
 public:
  static constexpr int kRows = 96, kColumns = 240;

  explicit ClassicTile(const RawImage& raw) : raw_(raw), memory_(kPlanes * kPlaneSize) {
    std::memset(memory_, 0, kPlanes * kPlaneSize * sizeof(float));
    for (int k = 0; k < raw.filters; ++k) {
      const float* c = raw.responses + 3 * k;
      const float scale = scale_.values[k] = 1 / (c[0] + c[1] + c[2]);
      u_.values[k] = (c[0] - c[2]) * kU * scale;
      v_.values[k] = (c[0] - 2 * c[1] + c[2]) * kV * scale;
      read_.values[k] = raw.noise[2 * k] * scale * scale;
      shot_.values[k] = raw.noise[2 * k + 1] * scale;
      noisy_ |= raw.noise[2 * k] > 0 || raw.noise[2 * k + 1] > 0;
    }
  }

  void run(int64_t top, int64_t left, Rgb<float> gains, float* rgb) {
    rows_ = smaller<int64_t>(kRows, raw_.height - top);
    read_sites(top, left);
    measure_direction(0, 1, kStride);
    measure_direction(1, kStride, 1);
    mix_directions();
    solve_chroma();
    if (noisy_) denoise_luma();
    write_colors(top, left, gains, rgb);
  }

 private:
  static constexpr int kBorder = 15, kSide = 16, kStride = kColumns + 2 * kSide;
  // The padding keeps the planes' addresses well apart modulo 4 KB, by which loads wait for stores.
  static constexpr int kPlaneSize = (kRows + 2 * kBorder + 2) * kStride + 208;
  enum Plane {
    kLuma,  // the samples, until chroma is known
    kSiteU,
    kSiteV,
    kVariance,
    kSpare,
    kMisfit,                    // 2, one for each direction
    kCurvature = kMisfit + 2,   // 2 x 3: second differences of U, V and the samples
    kMoments = kCurvature + 6,  // 5, then the weight of the prior
    kPlanes = kMoments + 6,
    kWide = kCurvature,  // 5; these reuse planes that are finished with
    kChroma = kMisfit,   // 2
    kSums = kMoments,    // 4
  };

  float* plane(int number) const { return memory_ + number * kPlaneSize + kStride; }

  // Visits the tile's rows and `margin` more on either side.
  template <class Body>
  RGBW_LAMBDA void each(int margin, Body body) const {
    const int end = (kBorder + rows_ + margin) * kStride;
    for (int i = (kBorder - margin) * kStride; i < end; i += kLanes) body(i);
  }

  // The taps lie `spacing` sites apart. `target` may be `source`.
  template <int kReach>
  void blur(const Gaussian<kReach> gaussian, int spacing, const float* source, float* target,
            int margin) const {
    float* spare = plane(kSpare);
    each(margin + spacing * kReach,
         [=](int i) RGBW_LAMBDA { store(spare + i, gaussian(source + i, spacing)); });
    each(margin,
         [=](int i) RGBW_LAMBDA { store(target + i, gaussian(spare + i, spacing * kStride)); });
  }

  static int64_t mirror(int64_t position, int64_t size) {
    if (size == 1) return 0;
    const int64_t folded = (position < 0 ? -position : position) % (2 * size - 2);
    return folded < size ? folded : 2 * size - 2 - folded;
  }

  void read_sites(int64_t top, int64_t left) {
    float *luma = plane(kLuma), *variance = plane(kVariance), *shot = plane(kMoments);
    const bool inside = left >= kSide && left + kColumns + kSide <= raw_.width;
    int64_t columns[kStride];
    for (int x = 0; !inside && x < kStride; ++x) columns[x] = mirror(left - kSide + x, raw_.width);
    for (int y = 0; y < rows_ + 2 * kBorder; ++y) {
      const int64_t row = mirror(top - kBorder + y, raw_.height) * raw_.width;
      float mirrored_samples[kStride];
      uint8_t mirrored_indices[kStride];
      for (int x = 0; !inside && x < kStride; ++x) {
        mirrored_samples[x] = raw_.samples[row + columns[x]];
        mirrored_indices[x] = raw_.indices[row + columns[x]];
      }
      const float* samples = inside ? raw_.samples + row + left - kSide : mirrored_samples;
      const uint8_t* indices = inside ? raw_.indices + row + left - kSide : mirrored_indices;
      for (int x = 0, i = y * kStride; x < kStride; x += kLanes, i += kLanes) {
        const Ints index = widen(load(indices + x));
        store(luma + i, load(samples + x) * look_up(scale_, index, raw_.filters));
        store(plane(kSiteU) + i, look_up(u_, index, raw_.filters));
        store(plane(kSiteV) + i, look_up(v_, index, raw_.filters));
        store(variance + i, look_up(read_, index, raw_.filters));
        store(shot + i, look_up(shot_, index, raw_.filters));
      }
    }
    // The neighbours give the signal: a site's own sample would favour sites that read low.
    each(14, [=](int i) RGBW_LAMBDA {
      const float* at = luma + i;
      const Floats level = load(at - 1) + load(at + 1) + load(at - kStride) + load(at + kStride);
      store(variance + i, load(variance + i) + load(shot + i) * larger(0.25f * level, Floats{}));
    });
  }

  // How badly a constant chroma explains the sites along one direction.
  void measure_direction(int direction, int along, int across) const {
    float *u = plane(kCurvature + 3 * direction), *v = u + kPlaneSize, *h = v + kPlaneSize;
    const float *luma = plane(kLuma), *variance = plane(kVariance);
    const float *site_u = plane(kSiteU), *site_v = plane(kSiteV);
    float *spare = plane(kSpare), *misfit = plane(kMisfit + direction);
    const auto neighbours = [=](const float* at) RGBW_LAMBDA {
      return 0.5f * (load(at - along) + load(at + along));
    };
    each(13, [=](int i) RGBW_LAMBDA {
      store(u + i, load(site_u + i) - neighbours(site_u + i));
      store(v + i, load(site_v + i) - neighbours(site_v + i));
      store(h + i, load(luma + i) - neighbours(luma + i));
    });
    const Gaussian<3> line(1.5f);
    each(direction ? 10 : 12, [=](int i) RGBW_LAMBDA {
      Moments m{};
      Floats energy{};
#pragma GCC unroll 7
      for (int tap = -3; tap <= 3; ++tap) {
        const int at = i + tap * along;
        const float weight = line.taps[tap < 0 ? -tap : tap];
        const Floats a = load(u + at), b = load(v + at), c = load(h + at);
        const Floats wa = weight * a, wb = weight * b;
        m.uu += wa * a, m.uv += wa * b, m.vv += wb * b, m.uh += wa * c, m.vh += wb * c;
        energy += weight * c * c;
      }
      const Chroma fit = m.solve(5e-4f * (m.uu + m.vv) + 1e-6f, Chroma{});
      store(spare + i, larger(energy - fit.u * m.uh - fit.v * m.vh, Floats{}));
    });
    const Gaussian<2> beside(0.95f);
    each(10, [=](int i) RGBW_LAMBDA {
      const Floats noise = load(variance + i) + 0.5f * neighbours(variance + i);
      const Floats level = load(luma + i) - 0.5f * load(h + i);
      store(misfit + i, beside(spare + i, across) + 0.22f * noise + 2e-5f * level * level + 1e-12f);
    });
  }

  void mix_directions() const {
    const float *curvature = plane(kCurvature), *misfit = plane(kMisfit);
    const float* variance = plane(kVariance);
    float* moments = plane(kMoments);
    each(10, [=](int i) RGBW_LAMBDA {
      const Floats fits[2] = {1 / load(misfit + i), 1 / load(misfit + kPlaneSize + i)};
      const Floats fit = 0.5f * (fits[0] + fits[1]), trust = square_root(fit), share = 0.5f / trust;
      Floats sums[6] = {};
#pragma GCC unroll 2
      for (int direction = 0; direction < 2; ++direction) {
        const float* at = curvature + 3 * direction * kPlaneSize + i;
        const Floats u = load(at), v = load(at + kPlaneSize), h = load(at + 2 * kPlaneSize);
        const Floats wu = fits[direction] * share * u, wv = fits[direction] * share * v;
        sums[0] += wu * u, sums[1] += wu * v, sums[2] += wv * v, sums[3] += wu * h,
            sums[4] += wv * h;
      }
      // The more of the misfit is noise, the more the wide window counts.
      sums[5] = (0.03f + 2.15f * load(variance + i) * fit) * trust;
#pragma GCC unroll 6
      for (int k = 0; k < 6; ++k) store(moments + k * kPlaneSize + i, sums[k]);
    });
  }

  void solve_chroma() const {
    float *narrow = plane(kMoments), *wide = plane(kWide), *chroma = plane(kChroma);
    for (int k = 0; k < 6; ++k) {
      blur(Gaussian<2>(1.15f), 1, plane(kMoments + k), plane(kMoments + k), 7);
      // The narrow blur is smooth enough for the wide one to skip every second site.
      if (k < 5) blur(Gaussian<2>(1.6f), 2, plane(kMoments + k), plane(kWide + k), 3);
    }
    const auto moments = [](const float* at) RGBW_LAMBDA {
      return Moments{load(at), load(at + kPlaneSize), load(at + 2 * kPlaneSize),
                     load(at + 3 * kPlaneSize), load(at + 4 * kPlaneSize)};
    };
    float *luma = plane(kLuma), *site_u = plane(kSiteU), *site_v = plane(kSiteV);
    each(3, [=](int i) RGBW_LAMBDA {
      const Moments around = moments(wide + i);
      const Chroma prior = around.solve(1e-4f * (around.uu + around.vv) + 1e-9f, Chroma{});
      const Chroma fit = moments(narrow + i).solve(load(narrow + 5 * kPlaneSize + i), prior);
      store(chroma + i, fit.u);
      store(chroma + kPlaneSize + i, fit.v);
      store(luma + i, load(luma + i) - load(site_u + i) * fit.u - load(site_v + i) * fit.v);
    });
  }

  void denoise_luma() const {
    float *luma = plane(kLuma), *variance = plane(kVariance), *spare = plane(kSpare);
    float *sum = plane(kSums), *total = plane(kSums + 1), *precision = plane(kSums + 2);
    float* likeness = plane(kSums + 3);
    each(3, [=](int i) RGBW_LAMBDA {
      const Floats inverse = 1 / (load(variance + i) + 1e-12f);
      store(precision + i, inverse), store(total + i, inverse);
      store(sum + i, inverse * load(luma + i));
    });
    const Gaussian<1> patch(1.2f);
    constexpr int kOffsets[6][2] = {{0, 1}, {1, 0}, {1, 1}, {1, -1}, {0, 2}, {2, 0}};
    for (const auto& [down, right] : kOffsets) {
      const int step = down * kStride + right;
      const float nearness = 0.93f * __builtin_expf((down * down + right * right) / -5.8f);
      each(down + 1, [=](int i) RGBW_LAMBDA {
        const Floats gap = load(luma + i) - load(luma + i + step);
        store(spare + i, gap * gap / (load(variance + i) + load(variance + i + step) + 2e-12f));
      });
      each(down, [=](int i) RGBW_LAMBDA {
        const float* at = spare + i;
        const Floats distance = patch.taps[0] * patch(at, 1) +
                                patch.taps[1] * (patch(at - kStride, 1) + patch(at + kStride, 1));
        store(likeness + i, nearness / (1 + 0.51f * distance * distance));
      });
      each(0, [=](int i) RGBW_LAMBDA {
        const Floats after = load(likeness + i) * load(precision + i + step);
        const Floats before = load(likeness + i - step) * load(precision + i - step);
        store(sum + i,
              load(sum + i) + after * load(luma + i + step) + before * load(luma + i - step));
        store(total + i, load(total + i) + after + before);
      });
    }
    each(0, [=](int i) RGBW_LAMBDA { store(luma + i, load(sum + i) / load(total + i)); });
  }

  void write_colors(int64_t top, int64_t left, Rgb<float> gains, float* rgb) const {
    const int64_t sites = raw_.height * raw_.width;
    const int columns = smaller<int64_t>(kColumns, raw_.width - left);
    for (int y = 0; y < rows_; ++y) {
      const int first = (kBorder + y) * kStride + kSide;
      const float *luma = plane(kLuma) + first, *chroma = plane(kChroma) + first;
      float* target = rgb + (top + y) * raw_.width + left;
      for_vectors(0, columns, [=](int64_t x, int count) RGBW_LAMBDA {
        const Floats u = kU * load(chroma + x), v = kV * load(chroma + kPlaneSize + x);
        store(target + x, gains.r * (load(luma + x) + u + v), count);
        store(target + sites + x, gains.g * (load(luma + x) - 2 * v), count);
        store(target + 2 * sites + x, gains.b * (load(luma + x) - u + v), count);
      });
    }
  }

  const RawImage raw_;
  const Scratch<float> memory_;
  FilterTable<float> scale_, u_, v_, read_, shot_;
  bool noisy_ = false;
  int rows_ = 0;
};

void run_classic(const RawImage& raw, const float* gains, float* rgb, int threads) {
  const int64_t across = divide_up(raw.width, ClassicTile::kColumns);
  const int64_t tiles = across * divide_up(raw.height, ClassicTile::kRows);
  parallel_shares(tiles, threads, [&](int, int64_t begin, int64_t end) {
    ClassicTile tile(raw);
    for (int64_t number = begin; number < end; ++number) {
      tile.run(number / across * ClassicTile::kRows, number % across * ClassicTile::kColumns,
               {gains[0], gains[1], gains[2]}, rgb);
    }
  });
}

}  // namespace
}  // namespace rgbw
