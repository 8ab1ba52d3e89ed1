// The mosaic, its adjoint and its response gradient for any number of bands and up to 255 filters.
// A thread takes one site at a time, and reads the table through the cache.
#pragma once

#include <cmath>

#include "common/site.h"
#include "cuda/launch.cuh"
#include "cuda/sums.cuh"

namespace rgbw::cuda {
namespace {

template <class T>
struct BandSite {
  int index;
  T *raw, *image;  // `image` is the first band
  int64_t band_stride;
};

template <class T, class Body>
__device__ __forceinline__ void for_band_sites(const MosaicArgs& args, Body body) {
  for_items(args.batch * args.sites, [&](int64_t item) {
    const int64_t number = item / args.sites, site = item - number * args.sites;
    body(BandSite<T>{sample<uint8_t>(args.indices, number)[site],
                     sample<T>(args.raw, number) + site,
                     sample<T>(args.rgb, number) + site * (args.interleaved ? args.bands : 1),
                     args.interleaved ? 1 : args.sites});
  });
}

// A kernel cannot raise, so an index outside the table gives NaN.
template <class Real>
__device__ __forceinline__ Real band_response(const MosaicArgs& args, int index, int64_t band) {
  const Real* table = static_cast<const Real*>(args.table);
  return index < args.filters ? table[index * args.bands + band] : Real(NAN);
}

template <class T, class Real>
__global__ void sense_bands(const MosaicArgs args) {
  for_band_sites<T>(args, [&](BandSite<T> site) {
    Real sum = 0;
    for (int64_t band = 0; band < args.bands; ++band) {
      const Real value = Real(site.image[band * site.band_stride]);
      sum += band_response<Real>(args, site.index, band) * value;
    }
    *site.raw = T(sum);
  });
}

template <class T, class Real>
__global__ void spread_bands(const MosaicArgs args) {
  for_band_sites<T>(args, [&](BandSite<T> site) {
    const Real value = Real(*site.raw);
    for (int64_t band = 0; band < args.bands; ++band) {
      site.image[band * site.band_stride] = T(band_response<Real>(args, site.index, band) * value);
    }
  });
}

// blockIdx.y is the filter. Each walk over the sites sums a few bands, in registers.
template <class T, class Real>
__global__ void correlate_bands(const MosaicArgs args) {
  constexpr int kAtOnce = 8;
  for (int64_t first = 0; first < args.bands; first += kAtOnce) {
    Real sums[kAtOnce] = {};
    for_band_sites<T>(args, [&](BandSite<T> site) {
      if (site.index != static_cast<int>(blockIdx.y)) return;
      const Real value = Real(*site.raw);
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) {
        if (first + k >= args.bands) continue;
        sums[k] += unless_zero(value, Real(site.image[(first + k) * site.band_stride])) * value;
      }
    });
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      if (first + k >= args.bands) continue;
      store_partial_sum(args, blockIdx.y * args.bands + first + k, sums[k]);
    }
  }
}

template <class T, class Real>
void launch_bands(const MosaicArgs& args, cudaStream_t stream) {
  const int blocks = blocks_for(args.batch * args.sites);
  if (args.kernel == MosaicKernel::kForward) {
    sense_bands<T, Real><<<blocks, kThreads, 0, stream>>>(args);
  } else if (args.kernel == MosaicKernel::kAdjoint) {
    spread_bands<T, Real><<<blocks, kThreads, 0, stream>>>(args);
  } else {
    const int summing = smaller(blocks, args.sums_per_entry);
    correlate_bands<T, Real><<<dim3(summing, args.filters), kThreads, 0, stream>>>(args);
    join<Real><<<args.filters * args.bands, kThreads, 0, stream>>>(args, summing, 1.0);
  }
}

}  // namespace
}  // namespace rgbw::cuda
