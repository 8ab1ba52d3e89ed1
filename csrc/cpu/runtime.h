// Threads and memory for the CPU kernels.
#pragma once

#include <new>

#include "common/portable.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace rgbw {
namespace {

// Calls body(worker, begin, end) on up to `threads` even shares of [0, count).
template <class Body>
void parallel_shares(int64_t count, int threads, Body body) {
  const int workers = static_cast<int>(smaller<int64_t>(threads, count));
  if (workers <= 1) return body(0, int64_t{0}, count);
#pragma omp parallel for num_threads(threads) schedule(static, 1)
  for (int worker = 0; worker < workers; ++worker) {
    body(worker, count * worker / workers, count * (worker + 1) / workers);
  }
}

template <class Body>
void parallel_for(int64_t count, int threads, Body body) {
  parallel_shares(count, threads, [&](int, int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) body(item);
  });
}

// Faulting in a fresh output 4 KB at a time costs more than any of the kernels.
inline void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kPage = 2 << 20;
  const uintptr_t begin = (reinterpret_cast<uintptr_t>(data) + kPage - 1) & ~(kPage - 1);
  const uintptr_t end = (reinterpret_cast<uintptr_t>(data) + bytes) & ~(kPage - 1);
  if (data && end > begin) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

// An odd number of cache lines, so that rows fall in different cache sets.
RGBW_INLINE int64_t spaced(int64_t floats) { return (divide_up(floats, 16) | 1) * 16; }

// Uninitialised memory. Not std::vector, whose code the instruction sets would share.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count)
      : data_(static_cast<T*>(operator new(count * sizeof(T), std::align_val_t{64}))) {}
  Scratch(const Scratch&) = delete;
  ~Scratch() { operator delete(data_, std::align_val_t{64}); }
  operator T*() const { return data_; }

 private:
  T* data_;
};

// Uninitialised floats that the calling thread keeps until its next call. A kernel that runs for
// a millisecond would otherwise spend half of it faulting in fresh pages.
inline float* workspace(int64_t count) {
  constexpr std::align_val_t kAlignment{2 << 20};
  struct Kept {
    void* data = nullptr;
    int64_t count = 0;
    ~Kept() { operator delete(data, kAlignment); }
  };
  thread_local Kept kept;
  if (kept.count < count) {
    const int64_t bytes = divide_up(count * sizeof(float), 2 << 20) * (2 << 20);
    void* larger = operator new(bytes, kAlignment);
    prefer_huge_pages(larger, bytes);
    operator delete(kept.data, kAlignment);
    kept.data = larger, kept.count = bytes / sizeof(float);
  }
  return static_cast<float*>(kept.data);
}

}  // namespace
}  // namespace rgbw
