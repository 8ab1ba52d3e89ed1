// The fields of the fused mosaic op.
#pragma once

#include <algorithm>
#include <stdexcept>

#include "bindings/fields.h"
#include "cpu/dispatch.h"
#include "cuda/kernels.h"

namespace rgbw {
namespace {

auto mosaic(Fields& fields) {
  MosaicArgs args{};
  RGBW_READ(kernel), RGBW_READ(dtype), RGBW_READ(interleaved), RGBW_READ(batch), RGBW_READ(sites);
  RGBW_READ(filters), RGBW_READ(table), RGBW_READ(indices), RGBW_READ(rgb), RGBW_READ(raw);
  RGBW_READ(result), RGBW_READ(partial_sums), RGBW_READ(site_weights), RGBW_READ(loss_scale);
  RGBW_READ(gradient), RGBW_READ(gradient_scale), RGBW_READ(holds_unit_gradient);
  RGBW_READ(bands), RGBW_READ(sums_per_entry);
  if (args.kernel == MosaicKernel::kLoss && !has_color_table(args)) {
    throw std::invalid_argument("the fused loss takes 3 bands and at most 16 filters");
  }
  const auto weights = fields.get<std::vector<double>>("filter_weights");
  std::copy_n(weights.begin(), std::min<size_t>(weights.size(), kMaxFilters), args.filter_weights);
  return [args](Queue queue) {
    if (queue.device >= 0) return cuda::mosaic(args, queue.device, queue.threads_or_stream);
    if (!cpu_kernels().mosaic(args, queue.threads_or_stream)) {
      throw std::invalid_argument("the CFA has an index outside its table of " +
                                  std::to_string(args.filters) + " filters");
    }
  };
}

}  // namespace
}  // namespace rgbw
