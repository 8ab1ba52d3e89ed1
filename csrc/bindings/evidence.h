// The fields of the kernels that gather a burst's evidence.
#pragma once

#include "bindings/fields.h"
#include "cpu/dispatch.h"

namespace rgbw {
namespace {

BurstFrame burst_frame(Fields& fields) {
  BurstFrame args{};
  RGBW_READ(height), RGBW_READ(width), RGBW_READ(codes), RGBW_READ(filters);
  RGBW_READ(site_table), RGBW_READ(residual), RGBW_READ(precision);
  return args;
}

auto compare_frame(Fields& fields) {
  CompareArgs args{};
  args.frame = burst_frame(fields);
  RGBW_READ(samples), RGBW_READ(ceiling), RGBW_READ(estimate), RGBW_READ(plane_stride);
  RGBW_READ(stride), RGBW_READ(motion), RGBW_READ(wanted), RGBW_READ(block_sums);
  return [args](Queue queue) { cpu_kernels().compare_frame(args, queue.threads_or_stream); };
}

auto gather_frame(Fields& fields) {
  GatherArgs args{};
  args.frame = burst_frame(fields);
  RGBW_READ(motion), RGBW_READ(use), RGBW_READ(sums), RGBW_READ(plane_stride), RGBW_READ(stride);
  return [args](Queue queue) { cpu_kernels().gather_frame(args, queue.threads_or_stream); };
}

}  // namespace
}  // namespace rgbw
