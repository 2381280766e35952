// Kernels that are written once for all devices. They take a Machine, which has:
//
//   read(view)       the view's elements as contiguous doubles, whatever its dtype and strides
//   write(view)      doubles to fill, which are rounded into the view when the kernel returns
//   scratch(size)    zeros, which last until then
//   for_each(count, cost, body)   calls body(i) for each i below count, in any order or at once.
//                                 One call takes about `cost` operations.
//
// Only a body may follow those pointers. Bodies must write to different elements, which makes every
// result the same for any number of threads.
#pragma once

#include <algorithm>
#include <limits>

#include "ops/support/groups.hpp"
#include "ops/support/kernels.hpp"
#include "ops/support/shapes.hpp"
#include "ops/support/total.hpp"

/// Marks a body: `[=] GRADCHECK_KERNEL(Index i) {...}`. nvcc wants it in a public, named function.
#ifdef __CUDACC__
#define GRADCHECK_KERNEL __device__
#else
#define GRADCHECK_KERNEL
#endif

namespace gradcheck::ops {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// An op's or a function's settings: built from the attributes, if it has any.
template <class Settings>
Settings settings_from([[maybe_unused]] const Attrs& attrs) {
  if constexpr (std::is_constructible_v<Settings, const Attrs&>) {
    return Settings(attrs);
  } else {
    return {};
  }
}

/// Like write(), with each element set to `value`.
template <class Machine>
double* write_filled(Machine& machine, const TensorView& view, double value) {
  double* const values = machine.write(view);
  machine.for_each(view.size(), 1, [=] GRADCHECK_KERNEL(Index i) { values[i] = value; });
  return values;
}

/// Gives a Machine to `kernel` for each call.
template <class Machine, class Call>
std::function<void(const Call&)> on_machine(void (*kernel)(Machine&, const Call&)) {
  return [kernel](const Call& call) {
    Machine machine(call);
    kernel(machine, call);
    machine.finish();
  };
}

template <class Machine, class Source>
KernelPair kernels_on() {
  return {on_machine(&Source::template forward<Machine>),
          on_machine(&Source::template backward<Machine>)};
}

template <class Machine>
void copy_values(Machine& machine, const double* from, double* to, Index size) {
  machine.for_each(size, 1, [=] GRADCHECK_KERNEL(Index i) { to[i] = from[i]; });
}

/// Like write() of an input's gradient, or scratch space if that is not wanted.
template <class Machine>
double* write_gradient(Machine& machine, const BackwardCall& call, int input) {
  return call.wants_gradient(input) ? machine.write(call.gradient(input))
                                    : machine.scratch(call.input(input).size());
}

/// Like read(), broadcast to `shape`.
template <class Machine>
const double* read_broadcast(Machine& machine, const ConstTensorView& view, const Shape& shape) {
  const double* const values = machine.read(view);
  if (view.size() == shape.size()) return values;
  const Strided source = Strided::broadcast(view.shape(), shape);
  double* const copies = machine.scratch(shape.size());
  machine.for_each(shape.size(), 1,
                   [=] GRADCHECK_KERNEL(Index i) { copies[i] = values[source(i)]; });
  return copies;
}

/// Writes to `view` the sums of `terms`, of `shape`, over the axes along which it is broadcast.
template <class Machine>
void write_sums(Machine& machine, const double* terms, const Shape& shape, const TensorView& view) {
  const Groups groups = Groups::of(shape, view.shape());
  double* const sums = machine.write(view);
  machine.for_each(groups.count, groups.length, [=] GRADCHECK_KERNEL(Index g) {
    const Group<const double> group = groups.in(terms, g);
    sums[g] = total_of(group.length, [&](Index k) { return group[k]; });
  });
}

}  // namespace gradcheck::ops
