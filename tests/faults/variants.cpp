#include "tests/faults/variants.hpp"

#include <algorithm>
#include <span>

#include <gradcheck/op/definition.hpp>

#include "tests/faults/views.hpp"

namespace gradcheck::testing::faults {
namespace {

/// Remembers some memory, to put it back later.
class Snapshot {
 public:
  explicit Snapshot(std::span<std::byte> memory)
      : memory_(memory), bytes_(memory.begin(), memory.end()) {}
  void restore() const { std::ranges::copy(bytes_, memory_.begin()); }

 private:
  std::span<std::byte> memory_;
  std::vector<std::byte> bytes_;
};

std::span<std::byte> memory_of(const TensorView& view) {
  return {static_cast<std::byte*>(view.raw()), view.size() * size_of(view.dtype())};
}

/// Replaces each backward kernel with `wrapper(that kernel, call)`.
Op wrapped(const Op& op,
           const std::function<void(const BackwardKernel&, const BackwardCall&)>& wrapper) {
  Op result = op;
  for (const DType dtype : op.dtypes()) {
    const BackwardKernel right = op.backward(dtype, Device::cpu());
    if (!right) continue;
    result = result.with_backward(dtype, Device::cpu(),
                                  [=](const BackwardCall& call) { wrapper(right, call); });
  }
  return result;
}

}  // namespace

Op only_in(const Op& op, DType dtype) {
  const detail::OpDefinition& full = detail::OpDefinition::of(op);
  const Op bare = detail::OpDefinition::changed(op.without_kernels(), [&](auto& definition) {
    definition.arithmetic = full.arithmetic;
    definition.quantised = full.quantised;
  });
  return with_kernels_of(op.accumulates(0) ? bare.with_accumulation() : bare, op, dtype);
}

Op with_kernels_of(const Op& op, const Op& source, DType dtype) {
  const Device cpu = Device::cpu();
  const Op result = op.with_backward(dtype, cpu, source.backward(dtype, cpu));
  const ForwardKernel forward = source.forward(dtype, cpu);
  return forward ? result.with_forward(dtype, cpu, forward) : result;
}

Op with_spoiled_gradient(const Op& op, int input, const Spoil& spoil) {
  return wrapped(op, [=](const BackwardKernel& right, const BackwardCall& call) {
    right(call);
    Values gradient = load(call.gradient(input));
    spoil(gradient);
    store(gradient, call.gradient(input));
  });
}

Op with_spoiled_upstream(const Op& op, int input, const Spoil& spoil) {
  return wrapped(op, [=](const BackwardKernel& right, const BackwardCall& call) {
    const TensorView upstream = writable(call.upstream(0));
    std::vector<Snapshot> before{Snapshot(memory_of(upstream))};
    for (int i = 0; i < call.input_count(); ++i) {
      if (call.wants_gradient(i)) before.emplace_back(memory_of(call.gradient(i)));
    }
    Values values = load(upstream);
    spoil(values);
    store(values, upstream);
    right(call);
    const Snapshot wrong(memory_of(call.gradient(input)));
    for (const Snapshot& snapshot : before) snapshot.restore();
    right(call);
    wrong.restore();
  });
}

Op with_unwritten_tail(const Op& op, int input, Index count) {
  return wrapped(op, [=](const BackwardKernel& right, const BackwardCall& call) {
    const TensorView gradient = call.gradient(input);
    const Snapshot tail(
        memory_of(gradient).last(std::min(count, gradient.size()) * size_of(gradient.dtype())));
    right(call);
    tail.restore();
  });
}

}  // namespace gradcheck::testing::faults
