// The values along an axis in order. NaN counts as the largest, and ties keep their order.
#pragma once

#include <algorithm>

#include "ops/support/groupwise.hpp"

namespace gradcheck::ops {

struct Sort : Lanewise<Sort> {
  static Op declare(const Op& op) {
    return Lanewise::declare(op)
        .with_attr("descending", false)
        .with_example({{7, 29}}, {{"axis", 0}, {"descending", true}});
  }

  template <class T>
  static void definition(std::span<T> x) {
    std::sort(x.begin(), x.end(),
              [](const T& a, const T& b) { return a < b || (math::isnan(b) && !math::isnan(a)); });
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
    Lanewise::reference(in, out, attrs);
    if (!attrs.flag("descending") || in[0].size() < 2) return;
    const Shape& shape = in[0].shape();
    const int axis = shape.resolve_axis(attrs.integer("axis"));
    const std::vector<Index> strides = shape.strides();
    for_each_coordinate(shape, [&](Index i, std::vector<Index>& at) {
      at[axis] = shape[axis] - 1 - at[axis];
      const Index mirror = position_of(at, strides);
      if (i < mirror) std::swap(out[0][i], out[0][mirror]);
    });
  }

  /// For each place in a sorted lane, the index that its value had. It is a merge sort, with a
  /// thread for each pair of runs.
  template <class Machine>
  static const double* sources(Machine& machine, const double* x, const Groups& lanes,
                               bool descending) {
    const Index length = lanes.length;
    double* from = machine.scratch(lanes.count * length);
    double* to = machine.scratch(lanes.count * length);
    machine.for_each(lanes.count * length, 1,
                     [=] GRADCHECK_KERNEL(Index i) { from[i] = i % length; });
    for (Index run = 1; run < length; run *= 2, std::swap(from, to)) {
      const Index pairs = (length + 2 * run - 1) / (2 * run);
      machine.for_each(lanes.count * pairs, run, [=] GRADCHECK_KERNEL(Index i) {
        const Values lane = lanes.in(x, i / pairs);
        const Index first = i / pairs * length;
        const Index begin = first + i % pairs * 2 * run;
        const Index middle = std::min(begin + run, first + length);
        const Index end = std::min(middle + run, first + length);
        for (Index k = begin, left = begin, right = middle; k < end; ++k) {
          bool takes_right = left == middle;
          if (left < middle && right < end) {
            const double a = lane[static_cast<Index>(from[descending ? left : right])];
            const double b = lane[static_cast<Index>(from[descending ? right : left])];
            takes_right = a < b || (std::isnan(b) && !std::isnan(a));
          }
          to[k] = from[takes_right ? right++ : left++];
        }
      });
    }
    return from;
  }

  template <class Machine>
  static void forward(Machine& machine, const ForwardCall& call) {
    const Groups lanes = lanes_of(call);
    const double* const x = machine.read(call.input(0));
    const double* const source = sources(machine, x, lanes, call.attrs().flag("descending"));
    double* const y = machine.write(call.output(0));
    machine.for_each(call.input(0).size(), 1, [=] GRADCHECK_KERNEL(Index i) {
      const Index g = i / lanes.length;
      lanes.in(y, g)[i % lanes.length] = lanes.in(x, g)[static_cast<Index>(source[i])];
    });
  }

  template <class Machine>
  static void backward(Machine& machine, const BackwardCall& call) {
    if (!call.wants_gradient(0)) return;
    const Groups lanes = lanes_of(call);
    const double* const source =
        sources(machine, machine.read(call.input(0)), lanes, call.attrs().flag("descending"));
    const double* const upstream = machine.read(call.upstream(0));
    double* const dx = machine.write(call.gradient(0));
    machine.for_each(call.input(0).size(), 1, [=] GRADCHECK_KERNEL(Index i) {
      const Index g = i / lanes.length;
      lanes.in(dx, g)[static_cast<Index>(source[i])] = lanes.in(upstream, g)[i % lanes.length];
    });
  }
};

}  // namespace gradcheck::ops
