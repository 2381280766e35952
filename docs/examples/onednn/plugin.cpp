// oneDNN's backward primitives as a plug-in:
//
//     gradcheck check --plugin build/lib/libonednn_ops.so
#include <gradcheck/gradcheck.hpp>

#include "execute.hpp"
#include "windows.hpp"

namespace onednn {
namespace {

using namespace gradcheck;

// oneDNN has bf16 kernels only on some processors.
std::vector<DType> supported_dtypes() {
  try {
    gelu_backward(Desc({16}, type_of(DType::BF16), dnnl::memory::format_tag::a));
    return {DType::F32, DType::BF16};
  } catch (const dnnl::error&) {
    return {DType::F32};
  }
}

Op with_kernels(const Op& op, const ForwardKernel& forward, const BackwardKernel& backward) {
  return op.without_kernels()
      .with_name("onednn_" + op.name())
      .with_forward(supported_dtypes(), Device::cpu(), forward)
      .with_backward(supported_dtypes(), Device::cpu(), backward);
}

Dims twice(const KernelCall& call, std::string_view attr) {
  return {call.attrs().integer(attr), call.attrs().integer(attr)};
}

Op gelu_op() {
  return with_kernels(
      Op("gelu")
          .with_input("x")
          .with_elementwise_reference(
              [](auto x) { return x * math::erfc(-x / math::sqrt(2.0)) / 2; })
          .with_example({{7, 29}})
          .with_example({{64, 1024}}),
      [](const ForwardCall& call) {
        execute(gelu_forward(layout_of(call.input(0))), {{DNNL_ARG_SRC, call.input(0)}},
                {{DNNL_ARG_DST, call.output(0)}});
      },
      [](const BackwardCall& call) {
        execute(gelu_backward(layout_of(call.input(0))),
                {{DNNL_ARG_SRC, call.input(0)}, {DNNL_ARG_DIFF_DST, call.upstream(0)}},
                {{DNNL_ARG_DIFF_SRC, call.gradient(0)}});
      });
}

Op softmax_op() {
  const auto axis = [](const KernelCall& call) {
    return call.input(0).shape().resolve_axis(call.attrs().integer("axis"));
  };
  return with_kernels(
      catalogue("softmax").with_example({{64, 1000}}),
      [=](const ForwardCall& call) {
        execute(softmax_forward(layout_of(call.input(0)), axis(call)),
                {{DNNL_ARG_SRC, call.input(0)}}, {{DNNL_ARG_DST, call.output(0)}});
      },
      [=](const BackwardCall& call) {
        execute(softmax_backward(layout_of(call.input(0)), axis(call)),
                {{DNNL_ARG_DST, call.output(0)}, {DNNL_ARG_DIFF_DST, call.upstream(0)}},
                {{DNNL_ARG_DIFF_SRC, call.gradient(0)}});
      });
}

// oneDNN normalises the last axis, keeps the scale and shift in f32, and saves the variance.
Op layer_norm_op() {
  const auto per_row = [](const std::vector<Shape>& in, const Attrs&) {
    return in[0].without_axis(-1);
  };
  const auto eps = [](const KernelCall& call) {
    return static_cast<float>(call.attrs().number("eps"));
  };
  const Op op = Op("layer_norm")
                    .with_input("x")
                    .with_input("scale", Domain::normal(1, 0.25), DType::F32)
                    .with_input("shift", Domain::normal(0, 0.25), DType::F32)
                    .with_attr("eps", 1e-5)
                    .with_saved("mean", per_row)
                    .with_saved("variance", per_row)
                    .with_reference([](auto in, auto out, const Attrs& attrs) {
                      const Index width = in[0].shape()[-1];
                      for (Index first = 0; first < in[0].size(); first += width) {
                        ScalarOf<decltype(in)> mean = 0;
                        ScalarOf<decltype(in)> variance = 0;
                        for (Index k = 0; k < width; ++k) mean += in[0][first + k] / width;
                        for (Index k = 0; k < width; ++k)
                          variance += math::pow(in[0][first + k] - mean, 2) / width;
                        const auto deviation = math::sqrt(variance + attrs.number("eps"));
                        for (Index k = 0; k < width; ++k) {
                          out[0][first + k] =
                              (in[0][first + k] - mean) / deviation * in[1][k] + in[2][k];
                        }
                      }
                    })
                    .with_example({{7, 29}, {29}, {29}})
                    .with_example({{4, 16, 768}, {768}, {768}});
  return with_kernels(
      op,
      [=](const ForwardCall& call) {
        execute(layer_norm_forward(layout_of(call.input(0)), eps(call)),
                {{DNNL_ARG_SRC, call.input(0)},
                 {DNNL_ARG_SCALE, call.input(1)},
                 {DNNL_ARG_SHIFT, call.input(2)}},
                {{DNNL_ARG_DST, call.output(0)},
                 {DNNL_ARG_MEAN, call.saved("mean")},
                 {DNNL_ARG_VARIANCE, call.saved("variance")}});
      },
      [=](const BackwardCall& call) {
        execute(layer_norm_backward(layout_of(call.input(0)), eps(call)),
                {{DNNL_ARG_SRC, call.input(0)},
                 {DNNL_ARG_SCALE, call.input(1)},
                 {DNNL_ARG_SHIFT, call.input(2)},
                 {DNNL_ARG_MEAN, call.saved("mean")},
                 {DNNL_ARG_VARIANCE, call.saved("variance")},
                 {DNNL_ARG_DIFF_DST, call.upstream(0)}},
                {{DNNL_ARG_DIFF_SRC, call.gradient(0)},
                 {DNNL_ARG_DIFF_SCALE, call.gradient(1)},
                 {DNNL_ARG_DIFF_SHIFT, call.gradient(2)}});
      });
}

// The forward kernel leaves the places of the maxima in an opaque workspace.
Op max_pool_op() {
  const auto describe = [](const auto& primitive, const auto& call) {
    return primitive(layout_of(call.input(0)), layout_of(call.output(0)), twice(call, "stride"),
                     twice(call, "window"), twice(call, "padding"));
  };
  return with_kernels(
      max_pool(),
      [=](const ForwardCall& call) {
        const auto descriptor = describe(max_pool_forward, call);
        const dnnl::memory places(descriptor.workspace_desc(), engine());
        execute(descriptor, {{DNNL_ARG_SRC, call.input(0)}}, {{DNNL_ARG_DST, call.output(0)}},
                {{DNNL_ARG_WORKSPACE, places}});
        call.set_workspace(places);
      },
      [=](const BackwardCall& call) {
        execute(describe(max_pool_backward, call), {{DNNL_ARG_DIFF_DST, call.upstream(0)}},
                {{DNNL_ARG_DIFF_SRC, call.gradient(0)}},
                {{DNNL_ARG_WORKSPACE, call.workspace<dnnl::memory>()}});
      });
}

struct Convolution {
  template <class Call>
  explicit Convolution(const Call& call)
      : x(any_layout(call.input(0))),
        weight(any_layout(call.input(1))),
        bias(any_layout(call.input(2))),
        y(any_layout(call.output(0))),
        stride(twice(call, "stride")),
        padding(twice(call, "padding")) {}

  auto forward() const {
    return forward_of<dnnl::convolution_forward>(kDirect, x, weight, bias, y, stride, padding,
                                                 padding);
  }
  auto backward_data() const {
    return backward_of<dnnl::convolution_backward_data>(forward(), kDirect, x, weight, y, stride,
                                                        padding, padding);
  }
  auto backward_weights() const {
    return backward_of<dnnl::convolution_backward_weights>(forward(), kDirect, x, weight, bias, y,
                                                           stride, padding, padding);
  }

  Desc x, weight, bias, y;
  Dims stride, padding;
};

Op convolution_op() {
  return with_kernels(
      convolution(),
      [](const ForwardCall& call) {
        execute(Convolution(call).forward(),
                {{DNNL_ARG_SRC, call.input(0)},
                 {DNNL_ARG_WEIGHTS, call.input(1)},
                 {DNNL_ARG_BIAS, call.input(2)}},
                {{DNNL_ARG_DST, call.output(0)}});
      },
      [](const BackwardCall& call) {
        execute(Convolution(call).backward_data(),
                {{DNNL_ARG_WEIGHTS, call.input(1)}, {DNNL_ARG_DIFF_DST, call.upstream(0)}},
                {{DNNL_ARG_DIFF_SRC, call.gradient(0)}});
        execute(
            Convolution(call).backward_weights(),
            {{DNNL_ARG_SRC, call.input(0)}, {DNNL_ARG_DIFF_DST, call.upstream(0)}},
            {{DNNL_ARG_DIFF_WEIGHTS, call.gradient(1)}, {DNNL_ARG_DIFF_BIAS, call.gradient(2)}});
      });
}

}  // namespace
}  // namespace onednn

GRADCHECK_PLUGIN(registry) {
  registry.add(onednn::gelu_op());
  registry.add(onednn::softmax_op());
  registry.add(onednn::layer_norm_op());
  registry.add(onednn::max_pool_op());
  registry.add(onednn::convolution_op());
}
