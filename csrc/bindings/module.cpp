// Python's view of the kernels.
#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "bindings/evidence.h"
#include "bindings/fields.h"
#include "bindings/linear.h"
#include "bindings/mosaic.h"
#include "bindings/network.h"
#include "cpu/dispatch.h"
#include "cuda/kernels.h"

namespace rgbw {

#ifndef RGBW_WITH_CUDA
namespace cuda {
constexpr char kMissing[] = "rgbw-isp was built without CUDA: reinstall it with nvcc on PATH";
void mosaic(const MosaicArgs&, int, uintptr_t) { throw std::runtime_error(kMissing); }
void random_cfa(const RandomCfaArgs&, int, uintptr_t) { throw std::runtime_error(kMissing); }
int toolkit_version() { return 0; }
}  // namespace cuda
#endif

namespace {

Cell make_cell(const std::vector<int64_t>& counts) {
  Cell cell{};
  for (size_t filter = 0; filter < std::min<size_t>(counts.size(), kMaxFilters); ++filter) {
    cell.ends[filter] = cell.size += counts[filter];
  }
  cell.lows = std::max(1.0, std::ceil(std::sqrt(static_cast<double>(cell.size))));
  cell.highs = divide_up(cell.size, cell.lows);
  return cell;
}

auto random_cfa(Fields& fields) {
  RandomCfaArgs args{};
  RGBW_READ(indices), RGBW_READ(top), RGBW_READ(left), RGBW_READ(rows), RGBW_READ(columns);
  RGBW_READ(height), RGBW_READ(width), RGBW_READ(band), RGBW_READ(seed), RGBW_READ(filters);
  args.whole = make_cell(fields.get<std::vector<int64_t>>("whole"));
  args.last = make_cell(fields.get<std::vector<int64_t>>("last"));
  return [args](Queue queue) {
    if (queue.device >= 0) return cuda::random_cfa(args, queue.device, queue.threads_or_stream);
    cpu_kernels().random_cfa(args, queue.threads_or_stream);
  };
}

// A call of a CPU kernel, whose last argument is the thread count.
template <class Kernel, class... Args>
auto on_cpu(Kernel kernel, Args... args) {
  return [=](Queue queue) { (cpu_kernels().*kernel)(args..., queue.threads_or_stream); };
}

template <auto kKernel>
auto conv(Fields& fields) {
  ConvArgs args{};
  RGBW_READ(batch), RGBW_READ(height), RGBW_READ(width), RGBW_READ(in_channels);
  RGBW_READ(out_channels), RGBW_READ(padding), RGBW_READ(slope), RGBW_READ(transposed);
  RGBW_READ(input), RGBW_READ(weight), RGBW_READ(bias), RGBW_READ(gate), RGBW_READ(addend);
  RGBW_READ(output);
  return on_cpu(kKernel, args);
}

auto norm(Fields& fields) {
  NormArgs args{};
  RGBW_READ(height), RGBW_READ(width), RGBW_READ(channels), RGBW_READ(margin), RGBW_READ(slope);
  RGBW_READ(image), RGBW_READ(gradient), RGBW_READ(output), RGBW_READ(factors), RGBW_READ(sums);
  return on_cpu(args.gradient ? &CpuKernels::norm_gradient : &CpuKernels::norm, args);
}

RawImage raw_image(Fields& fields) {
  RawImage args{};
  RGBW_READ(height), RGBW_READ(width), RGBW_READ(samples), RGBW_READ(indices), RGBW_READ(filters);
  RGBW_READ(responses), RGBW_READ(noise);
  return args;
}

auto classic(Fields& fields) {
  return on_cpu(&CpuKernels::classic, raw_image(fields), fields.get<float*>("gains"),
                fields.get<float*>("rgb"));
}

auto fill_sites(Fields& fields) {
  return on_cpu(&CpuKernels::fill_sites, raw_image(fields), fields.get<bool*>("mask"));
}

auto score_defects(Fields& fields) {
  DefectArgs args{};
  args.raw = raw_image(fields), RGBW_READ(sensitivities), RGBW_READ(scores);
  return on_cpu(&CpuKernels::score_defects, args);
}

auto correct_readout(Fields& fields) {
  ReadoutArgs args{};
  RGBW_READ(height), RGBW_READ(width), RGBW_READ(samples), RGBW_READ(period), RGBW_READ(gains);
  RGBW_READ(crosstalk), RGBW_READ(row_offsets), RGBW_READ(column_offsets);
  RGBW_READ(high), RGBW_READ(output);
  return on_cpu(&CpuKernels::correct_readout, args);
}

auto cell_means(Fields& fields) {
  CellArgs args{};
  args.raw = raw_image(fields), RGBW_READ(side), RGBW_READ(guide), RGBW_READ(high),
  RGBW_READ(means);
  return on_cpu(&CpuKernels::cell_means, args);
}

auto line_moments(Fields& fields) {
  LineArgs args{};
  args.raw = raw_image(fields), RGBW_READ(down), RGBW_READ(segments), RGBW_READ(length);
  RGBW_READ(starts), RGBW_READ(moments);
  return on_cpu(&CpuKernels::line_moments, args);
}

auto blur(Fields& fields) {
  BlurArgs args{};
  RGBW_READ(height), RGBW_READ(width), RGBW_READ(input), RGBW_READ(reach), RGBW_READ(taps);
  RGBW_READ(output);
  return on_cpu(&CpuKernels::blur, args);
}

auto guide_ratios(Fields& fields) {
  RatioArgs args{};
  args.raw = raw_image(fields), RGBW_READ(side), RGBW_READ(guide), RGBW_READ(high);
  RGBW_READ(floor), RGBW_READ(prior), RGBW_READ(reach), RGBW_READ(taps);
  RGBW_READ(outputs), RGBW_READ(mix), RGBW_READ(ratios);
  return on_cpu(&CpuKernels::guide_ratios, args);
}

SaturatedArgs saturated_sites(Fields& fields) {
  SaturatedArgs args{};
  args.raw = raw_image(fields), RGBW_READ(saturated), RGBW_READ(side), RGBW_READ(hues);
  return args;
}

auto fill_saturated(Fields& fields) {
  return on_cpu(&CpuKernels::fill_saturated, saturated_sites(fields));
}

auto steady_hues(Fields& fields) {
  return on_cpu(&CpuKernels::steady_hues, saturated_sites(fields), fields.get<float>("tolerance"),
                fields.get<float*>("rgb"));
}

auto rescale_filter(Fields& fields) {
  RescaleArgs args{};
  args.raw = raw_image(fields), RGBW_READ(filter), RGBW_READ(side), RGBW_READ(offset);
  RGBW_READ(gains), RGBW_READ(output);
  return on_cpu(&CpuKernels::rescale_filter, args);
}

auto develop(Fields& fields) {
  DevelopArgs args{};
  RGBW_READ(height), RGBW_READ(width), RGBW_READ(input), RGBW_READ(row_stride);
  RGBW_READ(column_stride), RGBW_READ(channel_stride), RGBW_READ(output), RGBW_READ(output_bytes);
  std::vector<PixelStep> steps;
  for (Fields step : fields.get<std::vector<py::dict>>("steps")) {
    steps.push_back({step.get<PixelStepKind>("kind"), {}, step.get<float*>("table")});
    std::copy_n(step.get<std::array<float, 9>>("values").begin(), 9, steps.back().values);
  }
  return [args, steps](Queue queue) {
    DevelopArgs whole = args;
    whole.steps = steps.data(), whole.step_count = static_cast<int>(steps.size());
    cpu_kernels().develop(whole, queue.threads_or_stream);
  };
}

}  // namespace
}  // namespace rgbw

PYBIND11_MODULE(_core, module) {
  using namespace rgbw;
  module.attr("VERSION") = RGBW_VERSION;
  module.attr("MAX_FILTERS") = kMaxFilters;
  module.attr("CURVE_STEPS") = kCurveSteps;
  module.attr("BURST_BLOCK") = kBlock;
  module.attr("CUDA_BLOCKS") = kCudaBlocks;
  module.attr("CUDA_VERSION") = cuda::toolkit_version();
  module.def("instruction_sets", instruction_sets);
  module.def("instruction_set", [] { return cpu_kernels().name; });
  module.def("use_instruction_set", use_instruction_set);
  define_kernel(module, "mosaic", rgbw::mosaic);
  define_kernel(module, "random_cfa", rgbw::random_cfa);
  define_kernel(module, "classic", classic);
  define_kernel(module, "fill_sites", fill_sites);
  define_kernel(module, "score_defects", score_defects);
  define_kernel(module, "correct_readout", correct_readout);
  define_kernel(module, "cell_means", cell_means);
  define_kernel(module, "line_moments", line_moments);
  define_kernel(module, "blur", blur);
  define_kernel(module, "guide_ratios", guide_ratios);
  define_kernel(module, "fill_saturated", fill_saturated);
  define_kernel(module, "steady_hues", steady_hues);
  define_kernel(module, "rescale_filter", rescale_filter);
  define_kernel(module, "develop", develop);
  define_kernel(module, "network", network);
  define_kernel(module, "compare_frame", compare_frame);
  define_kernel(module, "gather_frame", gather_frame);
  define_kernel(module, "pointwise", pointwise);
  define_kernel(module, "separable", separable);
  define_kernel(module, "norm", rgbw::norm);
  define_kernel(module, "conv", conv<&CpuKernels::conv>);
  define_kernel(module, "conv_weight_gradient", conv<&CpuKernels::conv_weight_gradient>);
}
