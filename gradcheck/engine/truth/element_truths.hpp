// The true gradient of every element of an input, in little memory. Private.
#pragma once

#include <cstdint>

#include <gradcheck/engine/passes/executor.hpp>
#include <gradcheck/engine/truth/extrapolation.hpp>

namespace gradcheck::detail {

/// On the host, and not initialised. Threads may set different elements at once.
class ElementTruths {
 public:
  ElementTruths(const Executor& host, Index size)
      : values_(host.make(size)),
        errors_(host.make(size)),
        terms_(host.make(size)),
        rest_(host.make<Rest>(size)) {}

  Index size() const { return values_.size(); }

  Estimate operator[](Index i) const {
    const Rest rest = rest_.data()[i];
    return {values_.data()[i], errors_.data()[i], terms_.data()[i],
            rest.term_count,   rest.kink != 0,    rest.step};
  }

  void set(Index i, const Estimate& truth) {
    values_.data()[i] = truth.value;
    errors_.data()[i] = truth.error;
    terms_.data()[i] = truth.terms;
    const auto term_count =
        static_cast<std::uint32_t>(std::min<Index>(truth.term_count, INT32_MAX));
    rest_.data()[i] = {truth.step, term_count, truth.kink ? 1U : 0U};
  }

 private:
  struct Rest {
    float step;
    std::uint32_t term_count : 31;
    std::uint32_t kink : 1;
  };

  // Four arrays of the input's size in double, which the executor has at hand.
  DeviceArray<double> values_;
  DeviceArray<double> errors_;
  DeviceArray<double> terms_;
  DeviceArray<Rest> rest_;
};

}  // namespace gradcheck::detail
