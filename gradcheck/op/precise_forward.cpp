#include <algorithm>
#include <memory>
#include <mutex>

#include <gradcheck/core/elements.hpp>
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
    const auto out = take(signature.outputs, T(0));
    const auto saved = take(signature.saved, T(std::numeric_limits<double>::quiet_NaN()));
    guarded_call("the reference", [&] {
      reference(Inputs<T>(in), Outputs<T>(out, saved, signature.saved_names), signature.attrs);
    });
  };
}

template <class T>
Evaluation<T> from_complex_reference(const Signature& signature,
                                     const Reference<std::complex<T>>& reference) {
  using Complex = std::complex<T>;
  Signature unsplit = signature;
  const auto join_parts = [](auto& slots) {
    for (Slot& slot : slots) slot = {slot.name, slot.kernel_shape(), slot.dtype};
  };
  join_parts(unsplit.inputs);
  join_parts(unsplit.outputs);
  join_parts(unsplit.saved);
  return [signature, evaluate = from_reference(unsplit, reference),
          size = total_size(unsplit.outputs) + total_size(unsplit.saved)](
             std::span<const T* const> inputs, T* results) {
    std::vector<std::vector<Complex>> in(inputs.size());
    std::vector<const Complex*> pointers(inputs.size());
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      const Slot& slot = signature.inputs[k];
      for (Index i = 0; i < slot.shape.size(); i += slot.is_complex ? 2 : 1)
        in[k].emplace_back(inputs[k][i], slot.is_complex ? inputs[k][i + 1] : T(0));
      pointers[k] = in[k].data();
    }
    std::vector<Complex> out(size);
    evaluate(pointers, out.data());
    auto next = out.begin();
    for (const auto* slots : {&signature.outputs, &signature.saved}) {
      for (const Slot& slot : *slots) {
        for (const T* const end = results + slot.shape.size(); results != end; ++next) {
          *results++ = next->real();
          if (slot.is_complex) *results++ = next->imag();
        }
      }
    }
  };
}

template <class T>
Evaluation<T> from_surrogate(const Signature& signature, const Surrogate<T>& surrogate,
                             const std::vector<Tensor>& inputs) {
  // In Real they take 32 bytes each, and most checks never ask for that.
  struct Held {
    std::vector<Tensor> tensors;
    std::once_flag once{};
    std::vector<std::vector<T>> values{};
    std::vector<Array<const T>> arrays{};
  };
  const auto held = std::make_shared<Held>(inputs);
  return from_reference<T>(
      signature, [surrogate, held](Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
        std::call_once(held->once, [&] {
          held->values.reserve(held->tensors.size());
          for (const Tensor& tensor : held->tensors) {
            const std::vector<double> values = tensor.values();
            held->arrays.emplace_back(
                held->values.emplace_back(values.begin(), values.end()).data(), tensor.shape());
          }
        });
        surrogate(in, out, attrs, Inputs<T>(held->arrays));
      });
}

// Rounds the inputs to the signature's dtypes.
Evaluation<double> from_kernel(const Signature& signature, Device device,
                               const ForwardKernel& kernel, const std::string& who) {
  return [signature, device, kernel, who](std::span<const double* const> inputs, double* results) {
    Frame frame(signature, device);
    frame.is_probe = true;
    for (const Slot& slot : signature.inputs) {
      const double* const values = inputs[frame.inputs.size()];
      if (slot.dtype == DType::F64) {
        frame.inputs.emplace_back(frame.placement, slot, values);
      } else {
        frame.inputs.emplace_back(
            frame.placement, slot,
            tabulate(slot.dtype, slot.shape, [&](Index i) { return values[i]; }));
      }
    }
    frame.add_results();
    frame.launch(who, [&] { kernel(ForwardCall(frame)); });
    for (const auto* operands : {&frame.outputs, &frame.saved}) {
      for (const Operand& operand : *operands) results = operand.widen_into(results);
    }
  };
}

double coarsest_unit(const Signature& signature) {
  return std::max(coarsest_unit_of(signature.inputs), coarsest_unit_of(signature.outputs));
}

}  // namespace

std::optional<PreciseForward> PreciseForward::of(const Signature& signature, Device device) {
  const OpDefinition& op = OpDefinition::of(signature.op);
  const Index size = total_size(signature.outputs) + total_size(signature.saved);
  if (signature.has_complex_tensor() && op.complex_reference_in_double) {
    return PreciseForward{from_complex_reference(signature, op.complex_reference_in_double),
                          from_complex_reference(signature, op.complex_reference_in_real), size,
                          !op.serial_reference};
  }
  if (!signature.has_complex_tensor() && op.reference_in_double) {
    return PreciseForward{from_reference(signature, op.reference_in_double),
                          from_reference(signature, op.reference_in_real), size,
                          !op.serial_reference};
  }
  const Signature wide = signature.widened();
  if (op.reference_kernel) {
    return PreciseForward{
        .in_double = from_kernel(wide, device, op.reference_kernel, "the reference"),
        .in_real = {},
        .result_size = size,
        .device = device,
        .may_be_flat = op.may_be_flat};
  }
  for (const auto& [kernels, source] :
       {std::pair(&wide, Device::cpu()), std::pair(&wide, device), std::pair(&signature, device)}) {
    const ForwardKernel kernel = signature.op.forward(kernels->dtype, source);
    if (!kernel) continue;
    const std::string who = "the " + to_string(kernels->dtype) + " forward kernel";
    return PreciseForward{
        from_kernel(*kernels, source, kernel, who), {},     size,
        op.thread_safe_kernels && source.is_cpu(),  source, coarsest_unit(*kernels),
        op.may_be_flat && kernels == &wide};
  }
  return std::nullopt;
}

std::optional<PreciseForward> PreciseForward::of_surrogate(const Signature& signature,
                                                           Device device,
                                                           const std::vector<Tensor>& inputs) {
  const OpDefinition& op = OpDefinition::of(signature.op);
  if (!op.surrogate) return std::nullopt;
  const Index size = total_size(signature.outputs) + total_size(signature.saved);
  if (op.surrogate->kernel_at) {
    return PreciseForward{
        .in_double = from_kernel(signature.widened(), device, op.surrogate->kernel_at(inputs),
                                 "the surrogate"),
        .in_real = {},
        .result_size = size,
        .device = device};
  }
  return PreciseForward{from_surrogate(signature, op.surrogate->in_double, inputs),
                        from_surrogate(signature, op.surrogate->in_real, inputs), size,
                        !op.serial_reference};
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
