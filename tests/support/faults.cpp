#include "tests/support/faults.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::testing {

Op spoiled(const Op& op, int input, const Spoil& spoil) {
  Op wrong = op;
  for (const DType dtype : op.dtypes()) {
    for (const Device device : op.devices(dtype)) {
      const auto kernel = [=, right = op.backward(dtype, device)](const BackwardCall& call) {
        right(call);
        const TensorView view = call.gradient(input);
        detail::Backend& backend = detail::Backend::of(call.device());
        Tensor gradient(view.dtype(), view.shape());
        backend.download(gradient.bytes().data(), view.raw(), gradient.bytes().size());
        Values values = gradient.values();
        spoil(values);
        gradient = Tensor(view.dtype(), view.shape(), values);
        backend.upload(view.raw(), gradient.bytes().data(), gradient.bytes().size());
      };
      wrong = wrong.with_backward(dtype, device, kernel);
    }
  }
  return wrong;
}

Spoil scaled_by(double factor) {
  return [=](Values& gradient) {
    for (double& value : gradient) value *= factor;
  };
}

Spoil off_by_rms(Index position, double fraction) {
  return [=](Values& gradient) {
    gradient.at(position) += fraction * detail::root_mean_square(gradient);
  };
}

Spoil typical_element_zeroed(Index* position) {
  return [=, has_run = std::make_shared<bool>()](Values& gradient) {
    const double rms = detail::root_mean_square(gradient);
    const auto nearest = std::ranges::min_element(gradient, {}, [&](double value) {
      return value == 0 ? HUGE_VAL : std::abs(std::abs(value) - rms);
    });
    *nearest = 0;
    if (position != nullptr && !std::exchange(*has_run, true))
      *position = nearest - gradient.begin();
  };
}

Fault only_fault(const Result& result) {
  const std::vector<Fault>& faults = result.property("NumericalConsistency").faults;
  if (faults.size() != 1) throw Error("expected one fault in:\n" + to_string(result));
  return faults.front();
}

}  // namespace gradcheck::testing
