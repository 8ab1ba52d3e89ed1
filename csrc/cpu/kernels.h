// The CPU kernels' interface: one table of functions for each instruction set.
#pragma once

#include "common/mosaic_args.h"
#include "common/random_cfa.h"
#include "cpu/correction_args.h"
#include "cpu/evidence_args.h"
#include "cpu/linear_args.h"
#include "cpu/network_args.h"

namespace rgbw {

// output = conv3x3(leaky_relu(input, slope), weight) + bias + addend, on channels-last float32
// whose channel counts are multiples of 16. The weight is (out, 3, 3, in).
// `transposed` gives the gradient by the input instead: the weight is (in, 3, 3, out), and the
// slope applies to the outputs whose `gate` is not positive.
// The weight gradient reads `output` as the output's gradient, and writes `weight` and `bias`.
struct ConvArgs {
  int64_t batch, height, width;
  int in_channels, out_channels, padding;
  float slope;
  bool transposed;
  float *input, *weight, *bias, *gate, *addend, *output;
};

// One pass over a channels-last float32 image whose channel count is a multiple of 16. Pixels
// are "inner" unless within `margin` of the edge. `factors` is rows f0, f1, ... of one number for
// each channel, and `sums` is (height, 2, channels).
// Without `gradient`: y = leaky_relu(f0 image + f1) goes to `output` (y = image if there is none),
// and the sums are of inner y and y^2.
// With it, the image is y: n is y before the ReLU, and g is gradient + inner (f0 y + f1) taken back
// through the ReLU. Either `output` gets f2 g + inner (f3 n + f4), or the sums are of g and g n.
struct NormArgs {
  int64_t height, width;
  int channels, margin;
  float slope;
  float *image, *gradient, *output, *factors, *sums;
};

enum class PixelStepKind {
  kMatrix,      // `values` is a 3x3 matrix
  kClip,        // to at most the least of values[0..2]
  kHighlights,  // values[0..2] are the levels at which the channels clipped
  kCurve,       // table[i] is the curve at values[0] * (i / kCurveSteps)^2
  kGainTable,   // values[0..4] are weights and values[5] a gamma; see grid.h
  kWarp,        // only as the first step, on dense planes; see grid.h
};

constexpr int kCurveSteps = 4096;

struct PixelStep {
  PixelStepKind kind;
  float values[9];
  const float* table;  // kCurveSteps + 1 entries
};

// Runs `steps` on each float32 pixel, into a dense (height, width, 3) array of uint8, uint16 or
// float32, as `output_bytes` says.
struct DevelopArgs {
  int64_t height, width;
  const float* input;
  int64_t row_stride, column_stride, channel_stride;
  const PixelStep* steps;
  int step_count;
  void* output;
  int output_bytes;
};

struct CpuKernels {
  const char* name;
  bool (*mosaic)(const MosaicArgs&, int threads);
  void (*random_cfa)(const RandomCfaArgs&, int threads);
  void (*conv)(const ConvArgs&, int threads);
  void (*conv_weight_gradient)(const ConvArgs&, int threads);
  void (*pointwise)(const PointwiseArgs&, int threads);
  void (*separable)(const SeparableArgs&, int threads);
  void (*norm)(const NormArgs&, int threads);
  void (*norm_gradient)(const NormArgs&, int threads);
  void (*classic)(const RawImage&, const float* gains, float* planar_rgb, int threads);
  void (*fill_sites)(const RawImage&, const bool* mask, int threads);
  void (*score_defects)(const DefectArgs&, int threads);
  void (*correct_readout)(const ReadoutArgs&, int threads);
  void (*cell_means)(const CellArgs&, int threads);
  void (*line_moments)(const LineArgs&, int threads);
  void (*blur)(const BlurArgs&, int threads);
  void (*guide_ratios)(const RatioArgs&, int threads);
  void (*fill_saturated)(const SaturatedArgs&, int threads);
  void (*steady_hues)(const SaturatedArgs&, float tolerance, float* planar_rgb, int threads);
  void (*rescale_filter)(const RescaleArgs&, int threads);
  void (*develop)(const DevelopArgs&, int threads);
  void (*network)(const NetworkArgs&);
  void (*compare_frame)(const CompareArgs&, int threads);
  void (*gather_frame)(const GatherArgs&, int threads);
};

extern const CpuKernels baseline, avx2, avx512;

}  // namespace rgbw
