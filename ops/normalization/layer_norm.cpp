// Normalises the trailing axes that the weight spans, then scales by it and adds the bias.
#include "ops/normalization/layer_norm.hpp"

#include "ops/support/cpu.hpp"
#include "ops/support/shapes.hpp"

namespace gradcheck::ops {
namespace {

std::vector<Shape> layer_norm_shape_rule(const std::vector<Shape>& in, const Attrs& attrs) {
  if (in[1] != in[2]) reject_shapes("a weight and a bias of one shape", in);
  return normalization_shape_rule(in, attrs);
}

template <class T>
void layer_norm_reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
  const Index width = in[1].size();
  const double eps = attrs.number("eps");
  const Array<T> means = out.saved("mean");
  const Array<T> rstds = out.saved("rstd");
  for (Index row = 0; row < means.size(); ++row) {
    const T* const x = in[0].data() + row * width;
    T mean = 0;
    for (Index k = 0; k < width; ++k) mean += x[k];
    mean /= std::max<Index>(width, 1);
    T variance = 0;
    for (Index k = 0; k < width; ++k) variance += (x[k] - mean) * (x[k] - mean);
    const T rstd = 1 / math::sqrt(variance / std::max<Index>(width, 1) + eps);
    for (Index k = 0; k < width; ++k)
      out[0][row * width + k] = (x[k] - mean) * rstd * in[1][k] + in[2][k];
    means[row] = mean;
    rstds[row] = rstd;
  }
}

struct LayerNormKernels {
  template <class T>
  static void forward(const ForwardCall& call) {
    const Vector<T> weight = load<T>(call.input(1));
    const Vector<T> bias = load<T>(call.input(2));
    const double eps = call.attrs().number("eps");
    Vector<T> mean = Vector<T>::Zero(call.saved("mean").size());
    Vector<T> rstd = mean;
    Matrix<T> x = load<T>(call.input(0), mean.size(), weight.size());
#pragma omp parallel for if (x.size() > kParallelWork)
    for (Index row = 0; row < (x.size() > 0 ? x.rows() : 0); ++row) {
      const Vector<T> values = x.row(row);
      const auto& wide = values.template cast<double>();
      const double centre = wide.mean();
      const auto norm = LayerNorm<T>::of(centre, (wide - centre).square().mean(), eps);
      mean[row] = norm.mean;
      rstd[row] = norm.rstd;
      x.row(row) = (wide - centre).template cast<T>() * norm.rstd * weight + bias;
    }
    store(x.data(), call.output(0));
    store(mean.data(), call.saved("mean"));
    store(rstd.data(), call.saved("rstd"));
  }

  template <class T>
  static void backward(const BackwardCall& call) {
    const Vector<T> weight = load<T>(call.input(1));
    const Vector<T> mean = load<T>(call.saved("mean"));
    const Vector<T> rstd = load<T>(call.saved("rstd"));
    const Matrix<T> upstream = load<T>(call.upstream(0), mean.size(), weight.size());
    Matrix<T> normalised = load<T>(call.input(0), mean.size(), weight.size());
    Matrix<T> dx(mean.size(), weight.size());
#pragma omp parallel for if (dx.size() > kParallelWork)
    for (Index row = 0; row < (dx.size() > 0 ? dx.rows() : 0); ++row) {
      const LayerNorm<T> norm{mean[row], rstd[row]};
      const auto unit = norm.template normalise<Vector<T>>(normalised.row(row));
      const Vector<T> scaled = upstream.row(row).transpose() * weight;
      dx.row(row) = norm.gradient(scaled, unit, scaled.mean(), (scaled * unit).mean());
      normalised.row(row) = unit;
    }
    // In f64, since there may be millions of rows.
    Vector<double> dweight = Vector<double>::Zero(weight.size());
    Vector<double> dbias = dweight;
    for (Index row = 0; row < dx.rows(); ++row) {
      dweight += (upstream.row(row) * normalised.row(row)).template cast<double>();
      dbias += upstream.row(row).template cast<double>();
    }
    store_gradient(dx, call, 0);
    store_gradient(dweight, call, 1);
    store_gradient(dbias, call, 2);
  }
};

}  // namespace

Op layer_norm_op() {
  return with_cpu_kernels<LayerNormKernels>(
      Op("layer_norm")
          .with_input("x")
          .with_input("weight", Domain::normal(1, 0.25))
          .with_input("bias", Domain::normal(0, 0.25))
          .with_attr("eps", 1e-5)
          .with_fuzz_shapes(normalized_shapes)
          .with_shape_rule(layer_norm_shape_rule)
          .with_saved("mean", statistics_shape)
          .with_saved("rstd", statistics_shape)
          .with_reference(
              [](auto in, auto out, const Attrs& attrs) { layer_norm_reference(in, out, attrs); })
          .with_example({{7, 29}, {29}, {29}})
          .with_example({{2, 3, 5, 7}, {5, 7}, {5, 7}}, {{"eps", 0.1}}));
}

}  // namespace gradcheck::ops
