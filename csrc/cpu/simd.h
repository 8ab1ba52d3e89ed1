// Vectors as wide as the instruction set that this file is compiled for.
#pragma once

#include <cstring>
#include <utility>

#include "common/site.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

#define RGBW_LAMBDA __attribute__((always_inline))

namespace rgbw {
namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

template <class T>
struct VectorOf {
  typedef T type __attribute__((vector_size(kLanes * sizeof(T))));
};
template <class T>
using Vector = typename VectorOf<T>::type;
using Floats = Vector<float>;
using Ints = Vector<int32_t>;
using Bits = Vector<uint32_t>;

template <class T>
RGBW_INLINE Vector<T> broadcast(T value) {
  return value - Vector<T>{};
}

// Lanes past `count` read as zero and are not written.
template <class T>
RGBW_INLINE Vector<T> load(const T* source, int count = kLanes) {
  Vector<T> value{};
  std::memcpy(&value, source, count * sizeof(T));
  return value;
}

template <class T>
RGBW_INLINE void store(T* target, Vector<T> value, int count = kLanes) {
  std::memcpy(target, &value, count * sizeof(T));
}

// GCC widens narrow vectors piecemeal unless told the instruction.
RGBW_INLINE Ints widen(Vector<uint8_t> bytes) {
#if defined(__AVX512F__)
  return (Ints)_mm512_maskz_cvtepu8_epi32(0xffff, (__m128i)bytes);
#elif defined(__AVX2__)
  return (Ints)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((long long)bytes));
#else
  return __builtin_convertvector(bytes, Ints);
#endif
}

RGBW_INLINE Bits widen(Vector<uint16_t> words) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  return (Bits)_mm256_cvtepu16_epi32((__m128i)words);
#else
  return __builtin_convertvector(words, Bits);
#endif
}

RGBW_INLINE bool any_lane(Ints mask) {
#if defined(__AVX512F__)
  return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask);
#elif defined(__AVX2__)
  return !_mm256_testz_si256((__m256i)mask, (__m256i)mask);
#else
  return mask[0] | mask[1] | mask[2] | mask[3];
#endif
}

// One number for each filter.
template <class T>
struct alignas(64) FilterTable {
  T values[kMaxFilters] = {};
};

// Only the low bits of an index count, so no index reads outside the table.
template <class T>
RGBW_INLINE Vector<T> look_up(const FilterTable<T>& table, Ints index, int filters) {
  (void)filters;
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) {
    return _mm512_maskz_permutexvar_ps(0xffff, (__m512i)index, load(table.values));
  }
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 4) {
    // Permuting within halves is several times faster on some CPUs.
    if (filters <= 4) {
      const __m128* first = reinterpret_cast<const __m128*>(table.values);
      return _mm256_permutevar_ps(_mm256_broadcast_ps(first), (__m256i)index);
    }
    const Floats low = _mm256_permutevar8x32_ps(load(table.values), (__m256i)index);
    const Floats high = _mm256_permutevar8x32_ps(load(table.values + 8), (__m256i)index);
    return index > 7 ? high : low;
  }
#endif
  Vector<T> found;
  for (int lane = 0; lane < kLanes; ++lane) found[lane] = table.values[index[lane] & 15];
  return found;
}

RGBW_INLINE Floats square_root(Floats value) {
  for (int lane = 0; lane < kLanes; ++lane) value[lane] = __builtin_sqrtf(value[lane]);
  return value;
}

// Of positive, normal numbers, to about float32's precision.
RGBW_INLINE Floats logarithm(Floats value) {
  // value = m * 2^exponent, with m within a factor of sqrt(2) of 1, where the series is quick.
  const Ints exponent = (Ints)((Bits)value - 0x3f3504f3u) >> 23;
  const Floats m = (Floats)((Bits)value - ((Bits)exponent << 23));
  const Floats t = (m - 1) / (m + 1), square = t * t;
  const Floats series = 2 + square * (2.f / 3 + square * (2.f / 5 + square * (2.f / 7)));
  return t * series + 0.69314718f * __builtin_convertvector(exponent, Floats);
}

// `most` is not negative.
RGBW_INLINE Floats larger_magnitude(Floats most, Floats value) {
#if defined(__AVX512F__)
  return _mm512_range_ps(most, value, 0b1011);
#else
  return (Floats)larger((Ints)most, (Ints)value & 0x7fffffff);
#endif
}

// Adding 1.5 * 2^23 leaves the nearest integer in a float's low bits.
RGBW_INLINE Vector<int16_t> rounded_to_16_bits(Floats value) {
  return __builtin_convertvector((Ints)(value + 12582912.f), Vector<int16_t>);
}

// Each lane of `a` and `b` is two 16-bit integers. Adds both of their products to `sums`.
RGBW_INLINE Ints add_pair_products(Ints sums, Ints a, Ints b) {
#if defined(__AVX512F__)
  return (Ints)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
#elif defined(__AVX2__)
  return sums + (Ints)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#else
  const auto low = [](Ints pairs) RGBW_LAMBDA { return (Ints)((Bits)pairs << 16) >> 16; };
  return sums + low(a) * low(b) + (a >> 16) * (b >> 16);
#endif
}

template <class V>
RGBW_INLINE double sum_lanes(V value) {
  double sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) sum += value[lane];
  return sum;
}

// Lane i of the result is lane Pick::from(i) of a and b laid end to end.
template <class Pick, class V, int... kLane>
RGBW_INLINE V shuffle(V a, V b, std::integer_sequence<int, kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pick::from(kLane)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){Pick::from(kLane)...});
#endif
}

template <class Pick, class V>
RGBW_INLINE V shuffle(V a, V b) {
  return shuffle<Pick>(a, b, std::make_integer_sequence<int, kLanes>{});
}

template <int kFirst>
struct EverySecond {
  static constexpr int from(int lane) { return 2 * lane + kFirst; }
};

template <int kDistance>
struct Swapped {
  static constexpr int from(int lane) { return lane ^ kDistance; }
};

template <int kDistance = kLanes / 2>
RGBW_INLINE float largest_lane(Floats value) {
  value = larger(value, shuffle<Swapped<kDistance>>(value, value));
  if constexpr (kDistance > 1) return largest_lane<kDistance / 2>(value);
  return value[0];
}

// In three vectors of interleaved pixels, a channel's values all sit in different lanes, since 3
// and kLanes are coprime. Two blends and one permutation therefore move a channel in or out.
template <int kPart, int kChannel>
struct BlendIn {
  static constexpr int from(int lane) {
    return (kPart * kLanes + lane) % 3 == kChannel ? kLanes + lane : lane;
  }
};

template <int kChannel>
struct ToPlanar {
  static constexpr int from(int lane) { return (3 * lane + kChannel) % kLanes; }
};

template <int kChannel>
struct FromPlanar {
  static constexpr int from(int lane) {
    int pixel = 0;
    while (ToPlanar<kChannel>::from(pixel) != lane) ++pixel;
    return pixel;
  }
};

template <int kChannel, class V>
RGBW_INLINE V extract_channel(V first, V second, V third) {
  const V mixed =
      shuffle<BlendIn<2, kChannel>>(shuffle<BlendIn<1, kChannel>>(first, second), third);
  return shuffle<ToPlanar<kChannel>>(mixed, mixed);
}

template <class V>
RGBW_INLINE Rgb<V> deinterleave(const V (&parts)[3]) {
  return {extract_channel<0>(parts[0], parts[1], parts[2]),
          extract_channel<1>(parts[0], parts[1], parts[2]),
          extract_channel<2>(parts[0], parts[1], parts[2])};
}

template <class V>
RGBW_INLINE void interleave(const Rgb<V>& color, V (&parts)[3]) {
  const V r = shuffle<FromPlanar<0>>(color.r, color.r);
  const V g = shuffle<FromPlanar<1>>(color.g, color.g);
  const V b = shuffle<FromPlanar<2>>(color.b, color.b);
  parts[0] = shuffle<BlendIn<0, 2>>(shuffle<BlendIn<0, 1>>(r, g), b);
  parts[1] = shuffle<BlendIn<1, 2>>(shuffle<BlendIn<1, 1>>(r, g), b);
  parts[2] = shuffle<BlendIn<2, 2>>(shuffle<BlendIn<2, 1>>(r, g), b);
}

// Calls body(position, count) over [begin, end). `count` is a constant in all but the last call.
template <class Body>
RGBW_INLINE void for_vectors(int64_t begin, int64_t end, Body body) {
  for (; begin + kLanes <= end; begin += kLanes) body(begin, kLanes);
  if (begin < end) body(begin, static_cast<int>(end - begin));
}

}  // namespace
}  // namespace rgbw
