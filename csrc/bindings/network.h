// The fields of the demosaicing network.
#pragma once

#include "bindings/fields.h"
#include "cpu/dispatch.h"

namespace rgbw {
namespace {

auto network(Fields& fields) {
  NetworkArgs args{};
  RGBW_READ(height), RGBW_READ(width), RGBW_READ(stride);
  RGBW_READ(samples), RGBW_READ(codes), RGBW_READ(filters), RGBW_READ(site_table);
  RGBW_READ(upsamples), RGBW_READ(estimate), RGBW_READ(sums), RGBW_READ(plane_stride);
  RGBW_READ(merged_before), RGBW_READ(channels), RGBW_READ(blocks), RGBW_READ(coarse_channels);
  RGBW_READ(coarse_blocks), RGBW_READ(feature_limit), RGBW_READ(integers), RGBW_READ(weights);
  RGBW_READ(top), RGBW_READ(left), RGBW_READ(rows), RGBW_READ(columns), RGBW_READ(rgb);
  RGBW_READ(rgb_plane), RGBW_READ(rgb_row), RGBW_READ(rgb_column), RGBW_READ(share),
      RGBW_READ(adds);
  return [args](Queue) { cpu_kernels().network(args); };
}

}  // namespace
}  // namespace rgbw
