#include <algorithm>
#include <memory>

#include <gradcheck/op/definition.hpp>
#include <gradcheck/op/frame.hpp>
#include <gradcheck/op/guarded_call.hpp>
#include <gradcheck/op/precise_forward.hpp>

namespace gradcheck::detail {
namespace {

template <class T>
Evaluation<T> from_reference(const Signature& signature, const Reference<T>& reference) {
  return [signature, reference](std::span<const T* const> inputs, T* results) {
    std::vector<Array<const T>> in;
    in.reserve(inputs.size());
    for (const Slot& slot : signature.inputs) in.emplace_back(inputs[in.size()], slot.shape);
    const auto take = [&](const std::vector<Slot>& slots, const T& initial) {
      std::vector<Array<T>> arrays;
      for (const Slot& slot : slots) {
        arrays.emplace_back(results, slot.shape);
        results = std::fill_n(results, slot.shape.size(), initial);
      }
      return arrays;
    };
    const auto out = take(signature.outputs, 0);
    const auto saved = take(signature.saved, std::numeric_limits<T>::quiet_NaN());
    guarded_call("the reference", [&] {
      reference(Inputs<T>(in), Outputs<T>(out, saved, signature.saved_names), signature.attrs);
    });
  };
}

Evaluation<double> from_kernel(const Signature& wide, Device device, const ForwardKernel& kernel) {
  return [wide, device, kernel](std::span<const double* const> inputs, double* results) {
    Frame frame(wide, device);
    for (const Slot& slot : wide.inputs) {
      const double* const values = inputs[frame.inputs.size()];
      frame.inputs.push_back(
          frame.buffer(Tensor(slot.dtype, slot.shape, {values, values + slot.shape.size()})));
    }
    frame.add_results();
    frame.launch("the f64 forward kernel", [&] { kernel(ForwardCall(frame)); });
    for (const auto* buffers : {&frame.outputs, &frame.saved}) {
      for (const Buffer& buffer : *buffers) {
        results = std::ranges::copy(buffer.contents().values(), results).out;
      }
    }
  };
}

}  // namespace

std::optional<PreciseForward> PreciseForward::of(const Signature& signature, Device device) {
  const OpDefinition& op = OpDefinition::of(signature.op);
  const Index size = total_size(signature.outputs) + total_size(signature.saved);
  if (op.reference_in_double) {
    return PreciseForward{from_reference(signature, op.reference_in_double),
                          from_reference(signature, op.reference_in_real), size,
                          !op.serial_reference};
  }
  for (const Device source : {Device::cpu(), device}) {
    if (const ForwardKernel kernel = signature.op.forward(DType::F64, source)) {
      return PreciseForward{from_kernel(signature.widened(), source, kernel),
                            {},
                            size,
                            op.thread_safe_kernels && source.is_cpu(),
                            source};
    }
  }
  return std::nullopt;
}

std::vector<double> PreciseForward::operator()(const std::vector<Tensor>& inputs) const {
  std::vector<std::vector<double>> values(inputs.size());
  std::vector<const double*> pointers(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    values[i] = inputs[i].values();
    pointers[i] = values[i].data();
  }
  std::vector<double> results(result_size);
  in_double(pointers, results.data());
  return results;
}

}  // namespace gradcheck::detail
