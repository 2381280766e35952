#include "tests/support/kernels.hpp"

#include <algorithm>

namespace gradcheck::testing {
namespace {

Values read(const ConstTensorView& view) {
  return dispatch(view.dtype(),
                  [&]<class T>(T) { return Values(view.data<T>(), view.data<T>() + view.size()); });
}

void write(const Values& values, const TensorView& view) {
  const Tensor rounded(view.dtype(), view.shape(), values);
  std::ranges::copy(rounded.bytes(), static_cast<std::byte*>(view.raw()));
}

}  // namespace

Op with_plain_backward(const Op& op, const PlainBackward& backward) {
  return op.with_backward(float_dtypes(), Device::cpu(), [=](const BackwardCall& call) {
    std::vector<Values> inputs(call.input_count());
    std::vector<Values> upstream(call.output_count());
    for (int i = 0; i < call.input_count(); ++i) inputs[i] = read(call.input(i));
    for (int i = 0; i < call.output_count(); ++i) upstream[i] = read(call.upstream(i));
    const std::vector<Values> gradients = backward(inputs, upstream);
    for (int i = 0; i < call.input_count(); ++i) {
      if (!call.wants_gradient(i)) continue;
      write(gradients.at(i), call.gradient(i));
    }
  });
}

Op with_slope(const Op& op, const std::function<double(double)>& slope) {
  return with_plain_backward(op, [=](const std::vector<Values>& in, std::vector<Values> gradients) {
    for (std::size_t i = 0; i < in[0].size(); ++i) gradients[0][i] *= slope(in[0][i]);
    return gradients;
  });
}

Op with_f64_forward(const Op& op, const std::function<double(double)>& function) {
  return op.with_forward(DType::F64, Device::cpu(), [=](const ForwardCall& call) {
    std::ranges::transform(read(call.input(0)), call.output<double>(0), function);
  });
}

Domain matrix_of(const std::function<double(double, Index, Index)>& change) {
  return Domain::custom([=](const Draw& draw) {
    Values values(draw.shape.size());
    const Index width = draw.shape[-1];
    for (Index i = 0; i < draw.shape.size(); ++i)
      values[i] = change(draw.random.normal(i), i / width, i % width);
    return values;
  });
}

}  // namespace gradcheck::testing
