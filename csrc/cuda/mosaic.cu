// The mosaic, its adjoint, its response gradient and the fused loss on CUDA.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <type_traits>

#include "common/site.h"
#include "cuda/bands.cuh"
#include "cuda/kernels.h"
#include "cuda/launch.cuh"
#include "cuda/sums.cuh"

namespace rgbw::cuda {
namespace {

template <class T>
using RealOf = std::conditional_t<std::is_same_v<T, double>, double, float>;

// kWidth neighbouring values, moved by the widest loads and stores that their size allows.
template <class T, int kWidth>
struct alignas(sizeof(T) * kWidth < 16 ? sizeof(T) * kWidth : 16) Pack {
  T values[kWidth];
};

// The kWidth sites that one thread handles at a time.
template <class T, bool kInterleaved, int kWidth>
struct Sites {
  using Stored = T;
  using Real = RealOf<T>;
  static constexpr int kCount = kWidth;
  int64_t sample_number, first, plane;

  template <class Body>
  static __device__ __forceinline__ void for_each(const MosaicArgs& args, Body body) {
    const int64_t per_sample = args.sites / kWidth;
    for_items(args.batch * per_sample, [&](int64_t item) {
      const int64_t number = args.batch == 1 ? 0 : item / per_sample;
      body(Sites{number, (item - number * per_sample) * kWidth, args.sites});
    });
  }

  template <class U>
  __device__ __forceinline__ Pack<U, kWidth>& of(const Batched& batch) const {
    return *reinterpret_cast<Pack<U, kWidth>*>(sample<U>(batch, sample_number) + first);
  }

  __device__ __forceinline__ void read(const Batched& image, Rgb<Real> (&colors)[kWidth]) const {
    const Pack<T, kWidth> parts[3] = {part(image, 0), part(image, 1), part(image, 2)};
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      colors[i] = {Real(at(parts, i, 0)), Real(at(parts, i, 1)), Real(at(parts, i, 2))};
    }
  }

  __device__ __forceinline__ void write(const Batched& image,
                                        const Rgb<Real> (&colors)[kWidth]) const {
    Pack<T, kWidth> parts[3];
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      at(parts, i, 0) = T(colors[i].r);
      at(parts, i, 1) = T(colors[i].g);
      at(parts, i, 2) = T(colors[i].b);
    }
#pragma unroll
    for (int number = 0; number < 3; ++number) part(image, number) = parts[number];
  }

  __device__ __forceinline__ Pack<T, kWidth>& part(const Batched& image, int number) const {
    const int64_t offset = kInterleaved ? 3 * first + number * kWidth : number * plane + first;
    return *reinterpret_cast<Pack<T, kWidth>*>(sample<T>(image, sample_number) + offset);
  }

  template <class Part>
  static __device__ __forceinline__ auto& at(Part (&parts)[3], int site, int channel) {
    const int position = kInterleaved ? 3 * site + channel : channel * kWidth + site;
    return parts[position / kWidth].values[position % kWidth];
  }
};

template <class Real>
struct Filter {
  Rgb<Real> response;
  Real weight;
};

// A kernel cannot raise, so every index outside the table finds one more filter, made of NaN.
template <class Real>
struct Filters {
  Filter<Real> rows[kMaxFilters + 1];

  __device__ __forceinline__ void load(const MosaicArgs& args) {
    const Real* table = static_cast<const Real*>(args.table);
    const int k = threadIdx.x;
    if (k < args.filters) {
      rows[k] = {{table[3 * k], table[3 * k + 1], table[3 * k + 2]}, Real(args.filter_weights[k])};
    } else if (k <= kMaxFilters) {
      rows[k] = {{NAN, NAN, NAN}, NAN};
    }
    __syncthreads();
  }

  __device__ __forceinline__ Filter<Real> operator[](int index) const {
    return rows[index < kMaxFilters ? index : kMaxFilters];
  }
};

template <class S, class T = typename S::Stored, class Real = typename S::Real>
__global__ void forward(const MosaicArgs args) {
  __shared__ Filters<Real> filters;
  filters.load(args);
  S::for_each(args, [&](S sites) {
    const auto indices = sites.template of<uint8_t>(args.indices);
    Rgb<Real> colors[S::kCount];
    sites.read(args.rgb, colors);
    Pack<T, S::kCount> raw;
#pragma unroll
    for (int i = 0; i < S::kCount; ++i) {
      raw.values[i] = T(sense(filters[indices.values[i]].response, colors[i]));
    }
    sites.template of<T>(args.raw) = raw;
  });
}

template <class S, class T = typename S::Stored, class Real = typename S::Real>
__global__ void adjoint(const MosaicArgs args) {
  __shared__ Filters<Real> filters;
  filters.load(args);
  S::for_each(args, [&](S sites) {
    const auto indices = sites.template of<uint8_t>(args.indices);
    const auto raw = sites.template of<T>(args.raw);
    Rgb<Real> colors[S::kCount];
#pragma unroll
    for (int i = 0; i < S::kCount; ++i) {
      colors[i] = spread(filters[indices.values[i]].response, Real(raw.values[i]));
    }
    sites.write(args.rgb, colors);
  });
}

// blockIdx.y is the filter.
template <class S, class T = typename S::Stored, class Real = typename S::Real>
__global__ void response_gradient(const MosaicArgs args) {
  Rgb<Real> sum{};
  S::for_each(args, [&](S sites) {
    const auto indices = sites.template of<uint8_t>(args.indices);
    const auto raw = sites.template of<T>(args.raw);
    Rgb<Real> colors[S::kCount];
    sites.read(args.rgb, colors);
#pragma unroll
    for (int i = 0; i < S::kCount; ++i) {
      const Real value = indices.values[i] == blockIdx.y ? Real(raw.values[i]) : Real(0);
      accumulate_response(colors[i], value, sum);
    }
  });
  store_partial_sum(args, 3 * blockIdx.y, sum.r);
  store_partial_sum(args, 3 * blockIdx.y + 1, sum.g);
  store_partial_sum(args, 3 * blockIdx.y + 2, sum.b);
}

template <class S, class T = typename S::Stored, class Real = typename S::Real>
__global__ void loss(const MosaicArgs args) {
  const Real scale = args.gradient_scale ? *static_cast<const Real*>(args.gradient_scale) : 1;
  if (args.holds_unit_gradient && scale == 1) return;
  __shared__ Filters<Real> filters;
  filters.load(args);
  const Real slope = Real(2 * args.loss_scale * scale);
  Real sum = 0;
  S::for_each(args, [&](S sites) {
    const auto indices = sites.template of<uint8_t>(args.indices);
    const auto raw = sites.template of<T>(args.raw);
    Pack<Real, S::kCount> site_weights{};
    if (args.site_weights.data) site_weights = sites.template of<Real>(args.site_weights);
    Rgb<Real> colors[S::kCount];
    sites.read(args.rgb, colors);
#pragma unroll
    for (int i = 0; i < S::kCount; ++i) {
      const Filter<Real> filter = filters[indices.values[i]];
      Real weight = filter.weight;
      if (args.site_weights.data) weight = unless_zero(weight, weight * site_weights.values[i]);
      const Real sensed = sense(filter.response, colors[i]);
      const Real error = accumulate_loss(sensed, Real(raw.values[i]), weight, sum);
      colors[i] = spread(filter.response, error * slope);
    }
    if (args.gradient.data) sites.write(args.gradient, colors);
  });
  if (args.result) store_partial_sum(args, 0, sum);
}

template <class S>
void launch(const MosaicArgs& args, cudaStream_t stream) {
  const int blocks = blocks_for(args.batch * args.sites / S::kCount);
  using Real = typename S::Real;
  switch (args.kernel) {
    case MosaicKernel::kForward:
      forward<S><<<blocks, kThreads, 0, stream>>>(args);
      break;
    case MosaicKernel::kAdjoint:
      adjoint<S><<<blocks, kThreads, 0, stream>>>(args);
      break;
    case MosaicKernel::kResponseGradient:
      response_gradient<S><<<dim3(blocks, args.filters), kThreads, 0, stream>>>(args);
      join<Real><<<3 * args.filters, kThreads, 0, stream>>>(args, blocks, 1.0);
      break;
    case MosaicKernel::kLoss:
      loss<S><<<blocks, kThreads, 0, stream>>>(args);
      if (args.result) join<Real><<<1, kThreads, 0, stream>>>(args, blocks, args.loss_scale);
      break;
  }
}

template <class T, int kWidth>
bool is_aligned(const Batched& batch) {
  return reinterpret_cast<uintptr_t>(batch.data) % alignof(Pack<T, kWidth>) == 0 &&
         batch.stride % kWidth == 0;
}

template <class T, bool kInterleaved>
void launch_widest(const MosaicArgs& args, cudaStream_t stream) {
  constexpr int kWide = 16 / sizeof(T);
  const bool wide = args.sites % kWide == 0 && is_aligned<uint8_t, kWide>(args.indices) &&
                    is_aligned<T, kWide>(args.rgb) && is_aligned<T, kWide>(args.raw) &&
                    is_aligned<T, kWide>(args.gradient) &&
                    is_aligned<RealOf<T>, kWide>(args.site_weights);
  wide ? launch<Sites<T, kInterleaved, kWide>>(args, stream)
       : launch<Sites<T, kInterleaved, 1>>(args, stream);
}

template <class T>
void launch_as(const MosaicArgs& args, cudaStream_t stream) {
  if (!has_color_table(args)) return launch_bands<T, RealOf<T>>(args, stream);
  args.interleaved ? launch_widest<T, true>(args, stream) : launch_widest<T, false>(args, stream);
}

}  // namespace

void mosaic(const MosaicArgs& args, int device, uintptr_t stream) {
  // In the order of Dtype.
  constexpr decltype(&launch_as<float>) launchers[] = {launch_as<float>, launch_as<double>,
                                                       launch_as<__nv_bfloat16>, launch_as<__half>};
  const DeviceGuard guard(device);
  launchers[static_cast<int>(args.dtype)](args, reinterpret_cast<cudaStream_t>(stream));
  check(cudaGetLastError());
}

}  // namespace rgbw::cuda
