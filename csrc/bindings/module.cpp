// Python's view of the kernels. Arrays arrive as addresses; rgbw_isp.native checks them first.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "cpu/dispatch.h"
#include "cuda/kernels.h"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace py = pybind11;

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

using Address = uintptr_t;
using AddressAndStride = std::pair<Address, int64_t>;
// (-1, thread count) for the CPU, or (CUDA device, stream).
using Queue = std::pair<int, uintptr_t>;

int default_threads() {
#ifdef _OPENMP
  return omp_get_max_threads();
#else
  return 1;
#endif
}

template <class T = void>
T* pointer(Address address) {
  return reinterpret_cast<T*>(address);
}

Batched batched(AddressAndStride batch) { return {pointer(batch.first), batch.second}; }

void mosaic(Queue queue, int kernel, int dtype, bool interleaved, int64_t batch, int64_t sites,
            int filters, Address table, AddressAndStride indices, AddressAndStride rgb,
            AddressAndStride raw, Address result, Address partial_sums,
            const std::vector<double>& filter_weights, AddressAndStride site_weights,
            double loss_scale, AddressAndStride gradient, Address gradient_scale,
            bool holds_unit_gradient) {
  MosaicArgs args{MosaicKernel(kernel),
                  Dtype(dtype),
                  interleaved,
                  batch,
                  sites,
                  filters,
                  pointer(table),
                  batched(indices),
                  batched(rgb),
                  batched(raw),
                  pointer(result),
                  pointer<double>(partial_sums),
                  {},
                  batched(site_weights),
                  loss_scale,
                  batched(gradient),
                  pointer(gradient_scale),
                  holds_unit_gradient};
  std::copy_n(filter_weights.begin(), std::min<size_t>(filter_weights.size(), kMaxFilters),
              args.filter_weights);
  if (queue.first >= 0) return cuda::mosaic(args, queue.first, queue.second);
  if (!cpu_kernels().mosaic(args, queue.second)) {
    throw std::invalid_argument("the CFA has an index outside its table of " +
                                std::to_string(filters) + " filters");
  }
}

Cell make_cell(const std::vector<int64_t>& counts) {
  Cell cell{};
  for (size_t filter = 0; filter < std::min<size_t>(counts.size(), kMaxFilters); ++filter) {
    cell.ends[filter] = cell.size += counts[filter];
  }
  cell.lows = std::max(1.0, std::ceil(std::sqrt(static_cast<double>(cell.size))));
  cell.highs = divide_up(cell.size, cell.lows);
  return cell;
}

void random_cfa(Queue queue, Address indices, int64_t top, int64_t left, int64_t rows,
                int64_t columns, int64_t height, int64_t width, int64_t band, uint64_t seed,
                const std::vector<int64_t>& whole, const std::vector<int64_t>& last) {
  const RandomCfaArgs args{pointer<uint8_t>(indices),
                           top,
                           left,
                           rows,
                           columns,
                           height,
                           width,
                           band,
                           seed,
                           static_cast<int>(whole.size()),
                           make_cell(whole),
                           make_cell(last)};
  if (queue.first >= 0) return cuda::random_cfa(args, queue.first, queue.second);
  cpu_kernels().random_cfa(args, queue.second);
}

template <auto kKernel>
void conv(int threads, int64_t batch, int64_t height, int64_t width, int in_channels,
          int out_channels, int padding, float slope, bool transposed, Address input,
          Address weight, Address bias, Address gate, Address addend, Address output) {
  const auto floats = pointer<float>;
  (cpu_kernels().*kKernel)(
      {batch, height, width, in_channels, out_channels, padding, slope, transposed, floats(input),
       floats(weight), floats(bias), floats(gate), floats(addend), floats(output)},
      threads);
}

void norm(int threads, int64_t height, int64_t width, int channels, int margin, float slope,
          Address image, Address gradient, Address output, Address factors, Address sums) {
  const auto floats = pointer<float>;
  (gradient ? cpu_kernels().norm_gradient : cpu_kernels().norm)(
      {height, width, channels, margin, slope, floats(image), floats(gradient), floats(output),
       floats(factors), floats(sums)},
      threads);
}

using RawAddresses = std::tuple<int64_t, int64_t, Address, Address, int, Address, Address>;

RawImage raw_image(const RawAddresses& addresses) {
  const auto [height, width, samples, indices, filters, responses, noise] = addresses;
  return {height,
          width,
          pointer<float>(samples),
          pointer<uint8_t>(indices),
          filters,
          pointer<float>(responses),
          pointer<float>(noise)};
}

void classic(int threads, const RawAddresses& raw, std::array<float, 3> gains, Address rgb) {
  cpu_kernels().classic(raw_image(raw), gains.data(), pointer<float>(rgb), threads);
}

void fill_sites(int threads, const RawAddresses& raw, Address mask) {
  cpu_kernels().fill_sites(raw_image(raw), pointer<bool>(mask), threads);
}

void find_defects(int threads, const RawAddresses& raw, float threshold, Address mask) {
  cpu_kernels().find_defects(raw_image(raw), threshold, pointer<bool>(mask), threads);
}

void develop(int threads, int64_t height, int64_t width, Address input,
             std::array<int64_t, 3> strides,
             const std::vector<std::tuple<int, std::array<float, 9>, Address>>& described,
             Address output, int output_bytes) {
  std::vector<PixelStep> steps;
  for (const auto& [kind, values, table] : described) {
    steps.push_back({PixelStepKind(kind), {}, pointer<float>(table)});
    std::copy(values.begin(), values.end(), steps.back().values);
  }
  cpu_kernels().develop(
      {height, width, pointer<float>(input), strides[0], strides[1], strides[2], steps.data(),
       static_cast<int>(steps.size()), pointer(output), output_bytes},
      threads);
}

}  // namespace
}  // namespace rgbw

PYBIND11_MODULE(_core, module) {
  using namespace rgbw;
  const py::call_guard<py::gil_scoped_release> without_gil;
  module.attr("MAX_FILTERS") = kMaxFilters;
  module.attr("CURVE_STEPS") = kCurveSteps;
  module.attr("CUDA_BLOCKS") = kCudaBlocks;
  module.attr("CUDA_VERSION") = cuda::toolkit_version();
  module.def("instruction_sets", instruction_sets);
  module.def("instruction_set", [] { return cpu_kernels().name; });
  module.def("use_instruction_set", use_instruction_set);
  module.def("default_threads", default_threads);
  module.def("mosaic", rgbw::mosaic, without_gil);
  module.def("random_cfa", rgbw::random_cfa, without_gil);
  module.def("classic", classic, without_gil);
  module.def("fill_sites", fill_sites, without_gil);
  module.def("find_defects", find_defects, without_gil);
  module.def("develop", develop, without_gil);
  module.def("norm", rgbw::norm, without_gil);
  module.def("conv", conv<&CpuKernels::conv>, without_gil);
  module.def("conv_weight_gradient", conv<&CpuKernels::conv_weight_gradient>, without_gil);
}
