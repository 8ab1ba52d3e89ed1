// Reading and writing images of each dtype and layout as vectors of float or double.
#pragma once

#include <type_traits>

#include "cpu/simd.h"

namespace rgbw {
namespace {

template <class T>
struct Native {
  using Stored = T;
  using Real = T;
  RGBW_INLINE Vector<T> decode(Vector<T> value) { return value; }
  RGBW_INLINE Vector<T> encode(Vector<T> value) { return value; }
};

struct BFloat16 {
  using Stored = uint16_t;
  using Real = float;
  RGBW_INLINE Floats decode(Vector<uint16_t> stored) { return (Floats)(widen(stored) << 16); }
  RGBW_INLINE Vector<uint16_t> encode(Floats value) {
    const Bits bits = (Bits)value;
    const Bits nearest_even = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return __builtin_convertvector(value == value ? nearest_even : 0x7fc0, Vector<uint16_t>);
  }
};

struct Float16 {
  using Stored = uint16_t;
  using Real = float;
  static constexpr int32_t kBiasGap = (127 - 15) << 23;

  RGBW_INLINE Floats decode(Vector<uint16_t> stored) {
    const Bits bits = widen(stored);
    const Ints size = (Ints)(bits & 0x7fff);
    const Ints normal = (size << 13) + (size >= 0x7c00 ? 2 * kBiasGap : kBiasGap + Ints{});
    const Ints subnormal = (Ints)(__builtin_convertvector(size, Floats) * 0x1p-24f);
    return (Floats)((Bits)(size < 0x400 ? subnormal : normal) | (bits & 0x8000) << 16);
  }

  RGBW_INLINE Vector<uint16_t> encode(Floats value) {
    const Bits size = (Bits)value & 0x7fffffff;
    const Floats magnitude = (Floats)size;
    const Bits normal = (size - kBiasGap + 0xfff + (size >> 13 & 1)) >> 13;
    // Adding 0.5 makes the hardware round to a multiple of 2^-24, the subnormal step.
    const Bits subnormal = (Bits)(magnitude + 0.5f) - 0x3f000000;
    Bits half = magnitude < 0x1p-14f ? subnormal : normal;
    half = magnitude >= 0x1p16f ? 0x7c00 : half;
    half = value == value ? half : 0x7e00;
    return __builtin_convertvector(half | ((Bits)value >> 16 & 0x8000), Vector<uint16_t>);
  }
};

// Whether an image of this many values is written past the cache. A large one would mostly push
// its own source out, and streamed memory need not be read first, which halves the time.
template <class T>
RGBW_INLINE bool is_streamed(int64_t values) {
  return kLanes > 4 && std::is_same_v<T, float> && values >= 1 << 22;
}

// As `store`, but with `streams` past the cache where it can. Call `finish_streams` afterwards.
template <class T>
RGBW_INLINE void store_or_stream(T* target, Vector<T> value, int count, bool streams) {
#ifdef __AVX2__
  if constexpr (std::is_same_v<T, float>) {
    if (streams && count == kLanes && reinterpret_cast<uintptr_t>(target) % sizeof(value) == 0) {
#ifdef __AVX512F__
      return _mm512_stream_ps(target, value);
#else
      return _mm256_stream_ps(target, value);
#endif
    }
  }
#endif
  (void)streams;
  store(target, value, count);
}

// Makes streamed values visible to other threads.
RGBW_INLINE void finish_streams() {
#ifdef __AVX2__
  _mm_sfence();
#endif
}

// One sample of an RGB batch.
template <class Format, bool kInterleaved>
struct RgbImage {
  using V = Vector<typename Format::Real>;
  typename Format::Stored* data;
  int64_t sites;
  bool streams = false;

  RGBW_LAMBDA Rgb<V> read(int64_t site, int count) const {
    V parts[3];
    each_part(site, count, [&](int part, auto* at, int size) RGBW_LAMBDA {
      parts[part] = Format::decode(load(at, size));
    });
    return kInterleaved ? deinterleave(parts) : Rgb<V>{parts[0], parts[1], parts[2]};
  }

  RGBW_LAMBDA void write(int64_t site, int count, const Rgb<V>& color) const {
    V parts[3] = {color.r, color.g, color.b};
    if (kInterleaved) interleave(color, parts);
    each_part(site, count, [&](int part, auto* at, int size) RGBW_LAMBDA {
      store_or_stream(at, Format::encode(parts[part]), size, streams);
    });
  }

 private:
  template <class Visit>
  RGBW_LAMBDA void each_part(int64_t site, int count, Visit visit) const {
#pragma GCC unroll 3
    for (int part = 0; part < 3; ++part) {
      const int skipped = smaller(part * kLanes, 3 * count);
      if (kInterleaved) {
        visit(part, data + 3 * site + skipped, smaller(3 * count - skipped, kLanes));
      } else {
        visit(part, data + part * sites + site, count);
      }
    }
  }
};

}  // namespace
}  // namespace rgbw
