// The mosaic, its adjoint and its response gradient for any number of bands and up to 255 filters.
// A team of threads takes one site at a time, and reads the table through the cache.
#pragma once

#include <climits>
#include <cmath>

#include "common/site.h"
#include "cuda/launch.cuh"
#include "cuda/sums.cuh"

namespace rgbw::cuda {
namespace {

// Where a site's bands lie side by side, neighbouring threads must take neighbouring bands for
// their reads to be joined. Otherwise a team is one thread.
constexpr int kInterleavedTeam = 4;

template <class T>
struct BandSite {
  int member;  // this thread's place in its team
  int index;
  T *raw, *image;  // `image` is the first band
  int64_t band_stride;
};

template <class T, int kTeam = 1, class Body>
__device__ __forceinline__ void for_band_sites(const MosaicArgs& args, Body body) {
  for_items(args.batch * args.sites * kTeam, [&](int64_t item) {
    const int64_t number = args.batch == 1 ? 0 : item / kTeam / args.sites;
    const int64_t site = item / kTeam - number * args.sites;
    body(BandSite<T>{static_cast<int>(item % kTeam), sample<uint8_t>(args.indices, number)[site],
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

// The team's first member gets the total.
template <int kTeam, class Real>
__device__ __forceinline__ Real team_sum(Real value) {
  const unsigned members = ((1u << kTeam) - 1) << (threadIdx.x % 32 / kTeam * kTeam);
  for (int distance = kTeam / 2; distance; distance /= 2) {
    value += __shfl_down_sync(members, value, distance, kTeam);
  }
  return value;
}

template <class T, class Real, int kTeam>
__global__ void sense_bands(const MosaicArgs args) {
  for_band_sites<T, kTeam>(args, [&](BandSite<T> site) {
    Real sum = 0;
#pragma unroll 4
    for (int64_t band = site.member; band < args.bands; band += kTeam) {
      const Real value = Real(site.image[band * site.band_stride]);
      sum += band_response<Real>(args, site.index, band) * value;
    }
    sum = team_sum<kTeam>(sum);
    if (site.member == 0) *site.raw = T(sum);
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

// Writes are slow unless they fill whole sectors of memory, which a site's bands do not. So a block
// takes a run of sites, and its threads write that run's values in order.
template <class T, class Real>
__global__ void spread_interleaved_bands(const MosaicArgs args) {
  const int64_t runs = divide_up(args.sites, kThreads);
  const int bands = args.bands;
  for (int64_t run = blockIdx.x; run < args.batch * runs; run += gridDim.x) {
    const int64_t number = run / runs, first = run % runs * kThreads;
    const uint8_t* __restrict__ indices = sample<uint8_t>(args.indices, number) + first;
    const T* __restrict__ raw = sample<T>(args.raw, number) + first;
    T* __restrict__ image = sample<T>(args.rgb, number) + first * bands;
    const int values = smaller<int64_t>(kThreads, args.sites - first) * bands;
#pragma unroll 4
    for (int place = threadIdx.x; place < values; place += kThreads) {
      const int site = place / bands, band = place % bands;
      image[place] = T(band_response<Real>(args, indices[site], band) * Real(raw[site]));
    }
  }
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
  const int64_t sites = args.batch * args.sites;
  const int blocks = blocks_for(sites);
  // With more bands than this, a run's values could not be counted in an int.
  const bool side_by_side =
      args.interleaved && args.bands >= kInterleavedTeam && args.bands < INT_MAX / (2 * kThreads);
  if (args.kernel == MosaicKernel::kResponseGradient) {
    const int summing = smaller(blocks, args.sums_per_entry);
    correlate_bands<T, Real><<<dim3(summing, args.filters), kThreads, 0, stream>>>(args);
    join<Real><<<args.filters * args.bands, kThreads, 0, stream>>>(args, summing, 1.0);
  } else if (args.kernel == MosaicKernel::kAdjoint && side_by_side) {
    spread_interleaved_bands<T, Real><<<blocks, kThreads, 0, stream>>>(args);
  } else if (args.kernel == MosaicKernel::kAdjoint) {
    spread_bands<T, Real><<<blocks, kThreads, 0, stream>>>(args);
  } else if (side_by_side) {
    const int team_blocks = blocks_for(sites * kInterleavedTeam);
    sense_bands<T, Real, kInterleavedTeam><<<team_blocks, kThreads, 0, stream>>>(args);
  } else {
    sense_bands<T, Real, 1><<<blocks, kThreads, 0, stream>>>(args);
  }
}

}  // namespace
}  // namespace rgbw::cuda
