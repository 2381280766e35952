// oneDNN's primitive descriptors, which versions 2 and 3 spell differently.
#pragma once

#include <dnnl.hpp>

namespace onednn {

using Desc = dnnl::memory::desc;
using Dims = dnnl::memory::dims;

inline const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

constexpr auto kTraining = dnnl::prop_kind::forward_training;
constexpr auto kGelu = dnnl::algorithm::eltwise_gelu_erf;
constexpr auto kMax = dnnl::algorithm::pooling_max;
constexpr auto kDirect = dnnl::algorithm::convolution_direct;

inline dnnl::normalization_flags scale_and_shift() {
  return dnnl::normalization_flags::use_scale | dnnl::normalization_flags::use_shift;
}

#if DNNL_VERSION_MAJOR >= 3

template <class Primitive, class... Arguments>
typename Primitive::primitive_desc forward_of(const Arguments&... arguments) {
  return {engine(), kTraining, arguments...};
}

template <class Primitive, class Forward, class... Arguments>
typename Primitive::primitive_desc backward_of(const Forward& hint, const Arguments&... arguments) {
  return {engine(), arguments..., hint};
}

inline auto gelu_forward(const Desc& x) {
  return forward_of<dnnl::eltwise_forward>(kGelu, x, x, 0.F, 0.F);
}
inline auto gelu_backward(const Desc& x) {
  return backward_of<dnnl::eltwise_backward>(gelu_forward(x), kGelu, x, x, x, 0.F, 0.F);
}
inline auto softmax_forward(const Desc& x, int axis) {
  return forward_of<dnnl::softmax_forward>(dnnl::algorithm::softmax_accurate, x, x, axis);
}
inline auto softmax_backward(const Desc& x, int axis) {
  return backward_of<dnnl::softmax_backward>(softmax_forward(x, axis),
                                             dnnl::algorithm::softmax_accurate, x, x, x, axis);
}
inline auto layer_norm_forward(const Desc& x, float eps) {
  return forward_of<dnnl::layer_normalization_forward>(x, x, eps, scale_and_shift());
}
inline auto layer_norm_backward(const Desc& x, float eps) {
  return backward_of<dnnl::layer_normalization_backward>(
      layer_norm_forward(x, eps), dnnl::prop_kind::backward, x, x, x, eps, scale_and_shift());
}
inline auto max_pool_forward(const Desc& x, const Desc& y, const Dims& stride, const Dims& window,
                             const Dims& padding) {
  return forward_of<dnnl::pooling_forward>(kMax, x, y, stride, window, Dims{0, 0}, padding,
                                           padding);
}
inline auto max_pool_backward(const Desc& x, const Desc& y, const Dims& stride, const Dims& window,
                              const Dims& padding) {
  return backward_of<dnnl::pooling_backward>(max_pool_forward(x, y, stride, window, padding), kMax,
                                             x, y, stride, window, Dims{0, 0}, padding, padding);
}

#else

template <class Primitive, class... Arguments>
typename Primitive::primitive_desc forward_of(const Arguments&... arguments) {
  return {typename Primitive::desc(kTraining, arguments...), engine()};
}

template <class Primitive, class Forward, class... Arguments>
typename Primitive::primitive_desc backward_of(const Forward& hint, const Arguments&... arguments) {
  return {typename Primitive::desc(arguments...), engine(), hint};
}

inline auto gelu_forward(const Desc& x) { return forward_of<dnnl::eltwise_forward>(kGelu, x); }
inline auto gelu_backward(const Desc& x) {
  return backward_of<dnnl::eltwise_backward>(gelu_forward(x), kGelu, x, x);
}
inline auto softmax_forward(const Desc& x, int axis) {
  return forward_of<dnnl::softmax_forward>(x, axis);
}
inline auto softmax_backward(const Desc& x, int axis) {
  return backward_of<dnnl::softmax_backward>(softmax_forward(x, axis), x, x, axis);
}
inline auto layer_norm_forward(const Desc& x, float eps) {
  return forward_of<dnnl::layer_normalization_forward>(x, eps, scale_and_shift());
}
inline auto layer_norm_backward(const Desc& x, float eps) {
  return backward_of<dnnl::layer_normalization_backward>(
      layer_norm_forward(x, eps), dnnl::prop_kind::backward, x, x, eps, scale_and_shift());
}
inline auto max_pool_forward(const Desc& x, const Desc& y, const Dims& stride, const Dims& window,
                             const Dims& padding) {
  return forward_of<dnnl::pooling_forward>(kMax, x, y, stride, window, padding, padding);
}
inline auto max_pool_backward(const Desc& x, const Desc& y, const Dims& stride, const Dims& window,
                              const Dims& padding) {
  return backward_of<dnnl::pooling_backward>(max_pool_forward(x, y, stride, window, padding), kMax,
                                             x, y, stride, window, padding, padding);
}

#endif

}  // namespace onednn
