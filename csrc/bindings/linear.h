// The fields of the linear layers' kernels.
#pragma once

#include "bindings/fields.h"
#include "cpu/dispatch.h"

namespace rgbw {
namespace {

auto pointwise(Fields& fields) {
  PointwiseArgs args{};
  RGBW_READ(pixels), RGBW_READ(in_channels), RGBW_READ(out_channels), RGBW_READ(planar_input);
  RGBW_READ(planar_output), RGBW_READ(input), RGBW_READ(weight), RGBW_READ(bias);
  RGBW_READ(addend), RGBW_READ(output);
  return [args](Queue queue) { cpu_kernels().pointwise(args, queue.threads_or_stream); };
}

AxisFilter axis_filter(Fields fields) {
  AxisFilter args{};
  RGBW_READ(inputs), RGBW_READ(outputs), RGBW_READ(depth), RGBW_READ(firsts), RGBW_READ(weights);
  return args;
}

auto separable(Fields& fields) {
  SeparableArgs args{};
  RGBW_READ(planes), RGBW_READ(input), RGBW_READ(output);
  args.down = axis_filter(fields.get<py::dict>("down"));
  args.across = axis_filter(fields.get<py::dict>("across"));
  return [args](Queue queue) { cpu_kernels().separable(args, queue.threads_or_stream); };
}

}  // namespace
}  // namespace rgbw
