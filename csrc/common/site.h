// What happens at one sensor site. V is a number on CUDA and a vector of sites on the CPU.
// Equation numbers are those of "Noise-Resistant Demosaicing with Deep Image Prior Network and
// Random RGBW Color Filter Array".
#pragma once

#include "common/portable.h"

namespace rgbw {

template <class V>
struct Rgb {
  V r, g, b;
};

// Equations 1 and 3: a site records the inner product of its filter's response and the colour.
template <class V>
RGBW_INLINE V sense(const Rgb<V>& response, const Rgb<V>& color) {
  return response.r * color.r + response.g * color.g + response.b * color.b;
}

// The adjoint of sense().
template <class V>
RGBW_INLINE Rgb<V> spread(const Rgb<V>& response, V value) {
  return {response.r * value, response.g * value, response.b * value};
}

// A choice, not a product, so that a NaN under a zero weight does not escape.
template <class V>
RGBW_INLINE V unless_zero(V weight, V value) {
  return weight == V{} ? V{} : value;
}

// Equations 10 to 14: adds the site's weighted squared residual to `loss`, and returns half of
// its derivative by the sensed value. The paper's four masks are the choice of `weight`.
template <class V>
RGBW_INLINE V accumulate_loss(V sensed, V sample, V weight, V& loss) {
  const V residual = unless_zero(weight, sensed - sample);
  const V weighted = weight * residual;
  loss += weighted * residual;
  return weighted;
}

// Adds the site's share of the gradient by its filter's response.
template <class V>
RGBW_INLINE void accumulate_response(const Rgb<V>& color, V value, Rgb<V>& sum) {
  sum.r += unless_zero(value, color.r) * value;
  sum.g += unless_zero(value, color.g) * value;
  sum.b += unless_zero(value, color.b) * value;
}

}  // namespace rgbw
