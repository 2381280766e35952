// softmax(scale * q k^T) v. A scale of 0 stands for 1 / sqrt(width). If `causal`, query i sees keys
// 0 to i. A query that sees no key gives zeros.
#pragma once

#include "ops/support/exponentials.hpp"

namespace gradcheck::ops {

struct Attention {
  static Op declare(const Op& op) {
    return op.with_input("q")
        .with_input("k")
        .with_input("v")
        .with_attr("causal", false)
        .with_attr("scale", 0.0)
        .with_shape_rule(shape_rule)
        .with_fuzz_shapes(fuzz_shapes)
        .with_saved("logsumexp", [](const std::vector<Shape>& in,
                                    const Attrs& /*attrs*/) { return in[0].without_axis(-1); })
        .with_example({{2, 7, 5}, {2, 7, 5}, {2, 7, 5}})
        .with_example({{2, 1, 5, 3}, {2, 1, 7, 3}, {2, 1, 7, 5}},
                      {{"causal", true}, {"scale", 0.75}});
  }

  static Example fuzz_shapes(const FuzzDraw& draw) {
    const auto of = [&](const char* rows, const char* columns) {
      // The work is the product of three extents.
      return concatenated(draw.shape("batch", 0, 2),
                          {draw.extent(rows, 0, 257), draw.extent(columns, 0, 129)});
    };
    return {{of("queries", "width"), of("keys", "width"), of("keys", "values")}};
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& /*attrs*/) {
    if (in[0].rank() < 2 || in[1].rank() != in[0].rank() || in[2].rank() != in[0].rank() ||
        in[0].without_axis(-2) != in[1].without_axis(-2) ||
        in[1].without_axis(-1) != in[2].without_axis(-1))
      reject_shapes("shapes [..., queries, width], [..., keys, width] and [..., keys, values]", in);
    return {with_extent(in[0], -1, in[2][-1])};
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
    const Index queries = in[0].shape()[-2];
    const Index width = in[0].shape()[-1];
    const Index keys = in[2].shape()[-2];
    const Index values = in[2].shape()[-1];
    const T scale = attrs.number("scale") != 0 ? T(attrs.number("scale"))
                                               : 1 / math::sqrt(T(std::max<Index>(width, 1)));
    const Array<T> logsumexp = out.saved("logsumexp");
    std::vector<T> weights;
    for (Index row = 0; row < logsumexp.size() && keys > 0; ++row) {
      const T* const q = in[0].data() + row * width;
      const T* const k = in[1].data() + row / queries * keys * width;
      const T* const v = in[2].data() + row / queries * keys * values;
      T* const y = out[0].data() + row * values;
      const Index seen = attrs.flag("causal") ? std::min(row % queries + 1, keys) : keys;
      weights.resize(seen);
      for (Index j = 0; j < seen; ++j) {
        T score = 0;
        for (Index c = 0; c < width; ++c) score += q[c] * k[j * width + c];
        weights[j] = scale * score;
      }
      const T largest = *std::max_element(weights.begin(), weights.end());
      T sum = 0;
      for (T& weight : weights) sum += weight = math::exp(weight - largest);
      for (Index j = 0; j < seen; ++j) {
        const T share = weights[j] / sum;
        for (Index c = 0; c < values; ++c) y[c] += share * v[j * values + c];
      }
      logsumexp[row] = largest + math::log(sum);
    }
  }

  /// A batch of row-major matrices, or of their transposes.
  struct Matrices {
    Matrices transposed() const { return {data, columns, rows, column_stride, row_stride}; }

    const double* data;
    Index rows;
    Index columns;
    Index row_stride = columns;
    Index column_stride = 1;
  };

  template <class Machine>
  static Matrices read(Machine& machine, const ConstTensorView& view) {
    return {machine.read(view), view.shape()[-2], view.shape()[-1]};
  }

  static Index batches(const KernelCall& call) {
    return call.input(0).shape().without_axis(-1).without_axis(-1).size();
  }

  static double scale_of(const KernelCall& call) {
    const double given = call.attrs().number("scale");
    return given != 0 ? given : 1 / std::sqrt(std::max<Index>(call.input(0).shape()[-1], 1));
  }

  template <class Machine>
  static void multiply(Machine& machine, Index count, Matrices a, Matrices b, double factor,
                       double* product) {
    machine.for_each(count * a.rows * b.columns, a.columns, [=] GRADCHECK_KERNEL(Index i) {
      const Index batch = i / b.columns / a.rows;
      const Index left = batch * a.rows * a.columns + i / b.columns % a.rows * a.row_stride;
      const Index right = batch * b.rows * b.columns + i % b.columns * b.column_stride;
      double sum = 0;
      for (Index k = 0; k < a.columns; ++k)
        sum += a.data[left + k * a.column_stride] * b.data[right + k * b.row_stride];
      product[i] = factor * sum;
    });
  }

  /// The softmax of the scores. Writes their logsumexp too, unless that is null.
  template <class Machine>
  static Matrices shares(Machine& machine, const KernelCall& call, Matrices q, Matrices k,
                         double* logsumexp) {
    const bool causal = call.attrs().flag("causal");
    const Index rows = batches(call) * q.rows;
    double* const p = machine.scratch(rows * k.rows);
    multiply(machine, batches(call), q, k.transposed(), scale_of(call), p);
    machine.for_each(k.rows > 0 ? rows : 0, k.rows, [=] GRADCHECK_KERNEL(Index row) {
      double* const scores = p + row * k.rows;
      const Index seen = causal ? std::min(row % q.rows + 1, k.rows) : k.rows;
      const Exponentials<const double*> weights(scores, seen);
      for (Index j = 0; j < k.rows; ++j) scores[j] = j < seen ? weights.share(j) : 0;
      if (logsumexp != nullptr) logsumexp[row] = weights.largest + std::log1p(weights.others);
    });
    return {p, q.rows, k.rows};
  }

  template <class Machine>
  static void forward(Machine& machine, const ForwardCall& call) {
    double* const logsumexp = write_filled(machine, call.saved("logsumexp"), 0);
    const Matrices p = shares(machine, call, read(machine, call.input(0)),
                              read(machine, call.input(1)), logsumexp);
    multiply(machine, batches(call), p, read(machine, call.input(2)), 1,
             machine.write(call.output(0)));
  }

  /// The saved logsumexp is for kernels that borrow the reference. This one starts from q and k.
  template <class Machine>
  static void backward(Machine& machine, const BackwardCall& call) {
    const Index count = batches(call);
    const Matrices q = read(machine, call.input(0));
    const Matrices k = read(machine, call.input(1));
    const Matrices upstream = read(machine, call.upstream(0));
    const Matrices p = shares(machine, call, q, k, nullptr);
    if (call.wants_gradient(2))
      multiply(machine, count, p.transposed(), upstream, 1, machine.write(call.gradient(2)));

    double* const slopes = machine.scratch(count * p.rows * p.columns);
    multiply(machine, count, upstream, read(machine, call.input(2)).transposed(), 1, slopes);
    machine.for_each(
        p.columns > 0 ? count * p.rows : 0, p.columns, [=] GRADCHECK_KERNEL(Index row) {
          const double* const share = p.data + row * p.columns;
          double* const slope = slopes + row * p.columns;
          // Measured from the heaviest key's slope, so that nothing cancels when its share is
          // near 1.
          Index top = 0;
          for (Index j = 1; j < p.columns; ++j) top = share[j] > share[top] ? j : top;
          const double origin = slope[top];
          const double mean =
              total_of(p.columns, [&](Index j) { return share[j] * (slope[j] - origin); });
          for (Index j = 0; j < p.columns; ++j) slope[j] = share[j] * (slope[j] - origin - mean);
        });
    const Matrices of_scores{slopes, p.rows, p.columns};
    if (call.wants_gradient(0))
      multiply(machine, count, of_scores, k, scale_of(call), machine.write(call.gradient(0)));
    if (call.wants_gradient(1))
      multiply(machine, count, of_scores.transposed(), q, scale_of(call),
               machine.write(call.gradient(1)));
  }
};

}  // namespace gradcheck::ops
