#pragma once

#include "common/portable.h"

namespace rgbw {

enum class Dtype { kFloat32, kFloat64, kBFloat16, kFloat16 };

enum class MosaicKernel {
  kForward,           // rgb -> raw
  kAdjoint,           // raw -> rgb
  kResponseGradient,  // rgb, raw -> result (filters, bands)
  kLoss,              // rgb, raw -> result (1) and gradient, whichever are not null
};

// A batch of dense samples. The stride is in elements, and 0 shares one sample.
struct Batched {
  void* data;
  int64_t stride;
};

// The table, the site weights, the result and the gradient scale are float64 for float64 images
// and float32 for the rest.
struct MosaicArgs {
  MosaicKernel kernel;
  Dtype dtype;
  bool interleaved;  // channels-last rgb and gradient
  int64_t batch, sites, bands;
  int filters;
  const void* table;
  Batched indices, rgb, raw;
  void* result;
  double* partial_sums;  // CUDA only: `sums_per_entry` for each number in the result
  int sums_per_entry;    // kCudaBlocks for a colour table

  double filter_weights[kMaxFilters];
  Batched site_weights;  // may be null
  double loss_scale;
  Batched gradient;
  const void* gradient_scale;  // null means 1
  bool holds_unit_gradient;    // nothing to do if the gradient scale turns out to be 1
};

constexpr int kCudaBlocks = 2048;

// A table of three bands and few filters has kernels of its own, and only it has the fused loss.
RGBW_INLINE bool has_color_table(const MosaicArgs& args) {
  return args.bands == 3 && args.filters <= kMaxFilters;
}

template <class T>
RGBW_INLINE T* sample(const Batched& batch, int64_t index) {
  return batch.data ? static_cast<T*>(batch.data) + index * batch.stride : nullptr;
}

}  // namespace rgbw
