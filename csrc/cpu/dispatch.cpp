#include "cpu/dispatch.h"

#include <atomic>
#include <stdexcept>

#ifdef __linux__
#include <pthread.h>

// From OpenMP 5. It is weak because PyTorch may have loaded an older runtime.
extern "C" __attribute__((weak)) int omp_pause_resource_all(int kind);
#endif

namespace rgbw {
namespace {

std::vector<const CpuKernels*> supported() {
  std::vector<const CpuKernels*> sets = {&baseline};
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) sets.push_back(&avx2);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512vnni")) {
    sets.push_back(&avx512);
  }
#endif
  return sets;
}

std::atomic<const CpuKernels*> current = supported().back();

#ifdef __linux__
// A forked child would wait for ever for OpenMP threads that it does not have. So they are ended
// before a fork, and each process starts new ones when it next needs them.
void end_openmp_threads() {
  constexpr int kKeepSettings = 1;
  if (omp_pause_resource_all) omp_pause_resource_all(kKeepSettings);
}
[[maybe_unused]] const int fork_handler = pthread_atfork(end_openmp_threads, nullptr, nullptr);
#endif

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const CpuKernels* set : supported()) names.push_back(set->name);
  return names;
}

void use_instruction_set(const std::string& name) {
  for (const CpuKernels* set : supported()) {
    if (name != set->name) continue;
    current = set;
    return;
  }
  throw std::invalid_argument("this CPU has no instruction set named " + name);
}

const CpuKernels& cpu_kernels() { return *current; }

}  // namespace rgbw
