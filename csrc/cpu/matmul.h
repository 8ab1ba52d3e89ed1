// Small matrix products whose operands are in cache.
#pragma once

#include <type_traits>

#include "cpu/simd.h"

namespace rgbw {
namespace {

// The right-hand matrix comes in panels of this many columns, whatever the instruction set.
constexpr int kPanel = 16;
// A block of the result fills most of the vector registers.
constexpr int kMostVectors = kLanes == 16 ? 4 : kLanes == 8 ? 2 : 4;
template <int kVectors>
constexpr int kBlockRows = kLanes == 4                     ? 3
                           : kLanes == 16 && kVectors <= 2 ? 8
                                                           : 6;

// c = a * b + bias, plus the old c if `accumulate`. Steps are in floats.
struct Product {
  const float* a;  // (i, k) is a[i * a_row + k * a_column]
  int64_t a_row, a_column;
  const float* b;  // (k, j) is b[k * b_row + j / kPanel * b_panel + j % kPanel]
  int64_t b_row, b_panel;
  float* c;  // (i, j) is c[i * c_row + j]
  int64_t c_row;
  int depth;
  const float* bias = nullptr;
  bool accumulate = false;
};

// With `kIntegers`, each float's place in a and b holds two 16-bit integers, c gets 32-bit ones,
// and there is no bias or accumulation.
template <bool kIntegers, int kRows, int kVectors>
RGBW_INLINE void multiply_block(const Product& p, int row, int column) {
  using Word = std::conditional_t<kIntegers, int32_t, float>;
  using Words = Vector<Word>;
  const float *a = p.a + row * p.a_row, *b = p.b + column / kPanel * p.b_panel;
  float* c = p.c + row * p.c_row + column;
  Words sums[kRows][kVectors], factors[kVectors];
#pragma GCC unroll 32
  for (int n = 0; n < kRows * kVectors; ++n) {
    const int i = n / kVectors, v = n % kVectors;
    sums[i][v] = Words{};
    if constexpr (!kIntegers) {
      if (p.bias) sums[i][v] = load(p.bias + column + v * kLanes);
      if (p.accumulate) sums[i][v] += load(c + i * p.c_row + v * kLanes);
    }
  }
#pragma GCC unroll 2
  for (int k = 0; k < p.depth; ++k, a += p.a_column, b += p.b_row) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      factors[v] = (Words)load(b + v * kLanes / kPanel * p.b_panel + v * kLanes % kPanel);
    }
#pragma GCC unroll 32
    for (int n = 0; n < kRows * kVectors; ++n) {
      Word word;
      std::memcpy(&word, a + n / kVectors * p.a_row, sizeof(word));
      Words& sum = sums[n / kVectors][n % kVectors];
      if constexpr (kIntegers) {
        sum = add_pair_products(sum, broadcast(word), factors[n % kVectors]);
      } else {
        sum += word * factors[n % kVectors];
      }
    }
  }
#pragma GCC unroll 32
  for (int n = 0; n < kRows * kVectors; ++n) {
    const int i = n / kVectors, v = n % kVectors;
    store(c + i * p.c_row + v * kLanes, (Floats)sums[i][v]);
  }
}

template <bool kIntegers, int kVectors, int kRows = kBlockRows<kVectors>>
RGBW_INLINE void multiply_columns(const Product& p, int row, int rows, int column) {
  for (; row + kRows <= rows; row += kRows)
    multiply_block<kIntegers, kRows, kVectors>(p, row, column);
  if constexpr (kRows > 1) {
    multiply_columns<kIntegers, kVectors, (kRows > 4 ? 4 : 1)>(p, row, rows, column);
  }
}

template <bool kIntegers, int kVectors = kMostVectors>
RGBW_INLINE void multiply_from(const Product& p, int rows, int columns, int column) {
  constexpr int kWidth = kVectors * kLanes;
  // 96 columns go faster as 48 and 48 than as 64 and 32.
  const bool uneven = kWidth == 64 && columns == 96;
  for (; !uneven && column + kWidth <= columns; column += kWidth) {
    multiply_columns<kIntegers, kVectors>(p, 0, rows, column);
  }
  if constexpr (kWidth > kPanel) multiply_from<kIntegers, kVectors - 1>(p, rows, columns, column);
}

// `columns` is a multiple of kPanel.
template <bool kIntegers = false>
__attribute__((noinline)) void multiply(const Product product, int rows, int columns) {
  multiply_from<kIntegers>(product, rows, columns, 0);
}

}  // namespace
}  // namespace rgbw
