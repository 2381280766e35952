// Ops that treat groups of one input's elements independently, with a thread per group. F derives
// from one of the two forms. If the op has other attributes, F is constructed from them.
#pragma once

#include <span>
#include <vector>

#include "ops/support/machine.hpp"

namespace gradcheck::ops {

using Values = Group<const double>;
using Results = Group<double>;

/// For each element of `shape`, its place once the groups that `kept` names lie one after another.
inline std::vector<Index> grouped_positions(const Shape& shape, const Shape& kept) {
  std::vector<Index> positions = broadcast_positions(kept, shape);
  std::vector<Index> filled(kept.size());
  const Index length = shape.size() / std::max<Index>(kept.size(), 1);
  for (Index& position : positions) position = position * length + filled[position]++;
  return positions;
}

template <class T>
std::vector<T> placed(const Array<const T>& x, const std::vector<Index>& positions) {
  std::vector<T> values(x.size());
  for (Index i = 0; i < x.size(); ++i) values[positions[i]] = x.data()[i];
  return values;
}

/// One value per group, over `axes`, or all of them if none is named. F has `definition(span)`,
/// `value(x)` and `gradient(x, upstream, dx)`.
template <class F>
struct Reduction {
  static Op declare(const Op& op, const Domain& domain = Domain::normal(),
                    Attrs last_example = {}) {
    last_example.set("axes", -1);
    last_example.set("keepdims", true);
    return op.with_input("x", domain)
        .with_attr("axes", std::vector<Index>{})
        .with_attr("keepdims", false)
        .with_shape_rule(F::shape_rule)
        .with_fuzz_shapes(FuzzShapes::reduction())
        .with_example({{7, 29}})
        .with_example({{3, 5, 13}}, {{"axes", "0,2"}})
        .with_example({{7, 29}}, last_example);
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& attrs) {
    return {reduced_shape(in[0], attrs, attrs.flag("keepdims"))};
  }

  static Groups groups_of(const Shape& shape, const Attrs& attrs) {
    return Groups::of(shape, reduced_shape(shape, attrs, true));
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
    const F f = settings_from<F>(attrs);
    const Shape& shape = in[0].shape();
    const std::vector<T> x =
        placed(in[0], grouped_positions(shape, reduced_shape(shape, attrs, true)));
    const Index length = shape.size() / std::max<Index>(out[0].size(), 1);
    for (Index g = 0; g < out[0].size(); ++g)
      out[0][g] = f.definition(std::span(x).subspan(g * length, length));
  }

  template <class Machine>
  static void forward(Machine& machine, const ForwardCall& call) {
    const F f = settings_from<F>(call.attrs());
    const Groups groups = groups_of(call.input(0).shape(), call.attrs());
    const double* const x = machine.read(call.input(0));
    double* const y = machine.write(call.output(0));
    machine.for_each(groups.count, groups.length,
                     [=] GRADCHECK_KERNEL(Index g) { y[g] = f.value(groups.in(x, g)); });
  }

  template <class Machine>
  static void backward(Machine& machine, const BackwardCall& call) {
    if (!call.wants_gradient(0) || call.input(0).size() == 0) return;
    const F f = settings_from<F>(call.attrs());
    const Groups groups = groups_of(call.input(0).shape(), call.attrs());
    const double* const x = machine.read(call.input(0));
    const double* const upstream = machine.read(call.upstream(0));
    double* const dx = machine.write(call.gradient(0));
    machine.for_each(groups.count, groups.length, [=] GRADCHECK_KERNEL(Index g) {
      f.gradient(groups.in(x, g), upstream[g], groups.in(dx, g));
    });
  }
};

/// Maps each lane along `axis` to one as long. A scalar is a lane of one. F has
/// `definition(span)`, which works in place, `value(x, y)` and `gradient(x, upstream, dx)`.
template <class F>
struct Lanewise {
  static Op declare(const Op& op) {
    return op.with_input("x")
        .with_attr("axis", -1)
        .with_shape_rule(shape_rule)
        .with_fuzz_shapes(FuzzShapes::reduction())
        .with_example({{7, 29}})
        .with_example({{3, 13, 5}}, {{"axis", 1}});
  }

  static Shape kept(const Shape& shape, const Attrs& attrs) {
    const Index axis = attrs.integer("axis");
    return shape.rank() == 0 && (axis == 0 || axis == -1) ? shape : with_extent(shape, axis, 1);
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& attrs) {
    kept(in[0], attrs);
    return in;
  }

  static Groups lanes_of(const KernelCall& call) {
    return Groups::of(call.input(0).shape(), kept(call.input(0).shape(), call.attrs()));
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
    if (in[0].size() == 0) return;
    const Shape lanes = kept(in[0].shape(), attrs);
    const Index length = in[0].size() / lanes.size();
    const std::vector<Index> positions = grouped_positions(in[0].shape(), lanes);
    std::vector<T> values = placed(in[0], positions);
    for (Index lane = 0; lane < lanes.size(); ++lane)
      F::definition(std::span(values).subspan(lane * length, length));
    for (Index i = 0; i < out[0].size(); ++i) out[0][i] = values[positions[i]];
  }

  template <class Machine>
  static void forward(Machine& machine, const ForwardCall& call) {
    if (call.input(0).size() == 0) return;
    const Groups lanes = lanes_of(call);
    const double* const x = machine.read(call.input(0));
    double* const y = machine.write(call.output(0));
    machine.for_each(lanes.count, lanes.length,
                     [=] GRADCHECK_KERNEL(Index g) { F::value(lanes.in(x, g), lanes.in(y, g)); });
  }

  template <class Machine>
  static void backward(Machine& machine, const BackwardCall& call) {
    if (!call.wants_gradient(0) || call.input(0).size() == 0) return;
    const Groups lanes = lanes_of(call);
    const double* const x = machine.read(call.input(0));
    const double* const upstream = machine.read(call.upstream(0));
    double* const dx = machine.write(call.gradient(0));
    machine.for_each(lanes.count, lanes.length, [=] GRADCHECK_KERNEL(Index g) {
      F::gradient(lanes.in(x, g), lanes.in(upstream, g), lanes.in(dx, g));
    });
  }
};

}  // namespace gradcheck::ops
