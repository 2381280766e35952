#include "tests/faults/shipping.hpp"

#include <array>
#include <bit>
#include <functional>
#include <map>

#include "tests/faults/views.hpp"

namespace gradcheck::testing::faults {
namespace {

/// The arithmetic of one call.
template <class T>
class Machine {
 public:
  using Term = std::function<T(Index)>;

  Machine(const BackwardCall& call, Summation summation, SumFault fault)
      : unit_(float_format(call.dtype()).unit_roundoff), summation_(summation), fault_(fault) {}

  bool has(SumFault fault) const { return fault_ == fault; }

  T sum(Index count, const Term& term) const {
    constexpr Index kTile = 1024;
    if (count <= kTile) return sum_of_range(0, count, term);
    const Index dropped = has(SumFault::DroppedTail) ? 8 : has(SumFault::DroppedRow) ? 1 : 0;
    return sum_of_range(0, count - dropped, term) + (has(SumFault::DoubledRow) ? term(kTile) : 0);
  }

  T divisor(Index count) const {
    return static_cast<T>(has(SumFault::WrongDivisor) ? std::bit_ceil<std::uint64_t>(count)
                                                      : count);
  }
  /// The row whose statistic a row gets.
  Index source_of(Index row) const {
    return has(SumFault::NeighboursStatistic) && row > 0 ? row - 1 : row;
  }

  /// As a GPU's intrinsics: 2 to the power of a rounded product, to 22 bits.
  T exp(T x) const {
    if constexpr (std::is_same_v<T, double>) return std::exp(x);
    return to_precision(std::exp2(x * T(1.4426950408889634)), 0x1p-22);
  }
  T rsqrt(T x) const {
    if constexpr (std::is_same_v<T, double>) return 1 / std::sqrt(x);
    return to_precision(1 / std::sqrt(x), 0x1p-22);
  }

 private:
  static T to_precision(T value, double unit) {
    int exponent = 0;
    const double fraction = std::frexp(double{value}, &exponent);
    return static_cast<T>(std::ldexp(std::nearbyint(fraction / unit) * unit, exponent));
  }

  T sum_of_range(Index begin, Index end, const Term& term) const {
    const Index count = end - begin;
    if (summation_ == Summation::Tree && count > 2)
      return sum_of_range(begin, begin + count / 2, term) +
             sum_of_range(begin + count / 2, end, term);
    const Index splits = summation_ == Summation::SplitK ? 8 : 1;
    T total = 0;
    for (Index split = 0; split < splits; ++split) {
      T partial = 0;
      for (Index i = begin + split * count / splits; i < begin + (split + 1) * count / splits; ++i)
        partial +=
            summation_ == Summation::RoundedProducts ? to_precision(term(i), unit_) : term(i);
      total += splits > 1 ? to_precision(partial, unit_) : partial;
    }
    return total;
  }

  double unit_;
  Summation summation_;
  SumFault fault_;
};

template <class T>
void norm(const BackwardCall& call, const Machine<T>& machine) {
  const bool is_centred = call.input_count() == 3;
  const auto x = load_as<T>(call.input(0)), weight = load_as<T>(call.input(1));
  const auto g = load_as<T>(call.upstream(0)), rstd = load_as<T>(call.saved("rstd"));
  const Index rows = std::ssize(rstd), width = std::ssize(weight);
  const auto mean = is_centred ? load_as<T>(call.saved("mean")) : std::vector<T>(rows);
  const auto normed = [&](Index row, Index k) {
    return (x[row * width + k] - mean[row]) * rstd[row];
  };
  std::vector<T> dx(x.size()), dweight(width), dbias(width);
  for (Index row = 0; row < rows; ++row) {
    const Index from = machine.source_of(row);
    const auto scaled = [&](Index k) {
      return g[from * width + k] * (machine.has(SumFault::Unweighted) ? 1 : weight[k]);
    };
    const T along = machine.sum(width, [&](Index k) { return scaled(k) * normed(from, k); }) /
                    machine.divisor(width);
    const T shift = is_centred ? machine.sum(width, scaled) / machine.divisor(width) : 0;
    for (Index k = 0; k < width; ++k)
      dx[row * width + k] =
          rstd[row] * (g[row * width + k] * weight[k] - shift - normed(row, k) * along);
  }
  for (Index k = 0; k < width; ++k) {
    dweight[k] = machine.sum(rows, [&](Index row) { return g[row * width + k] * normed(row, k); });
    dbias[k] = machine.sum(rows, [&](Index row) { return g[row * width + k]; });
  }
  store(dx, call.gradient(0));
  store(dweight, call.gradient(1));
  if (is_centred) store(dbias, call.gradient(2));
}

// Along the last axis.
template <class T, bool kIsLog>
void softmax(const BackwardCall& call, const Machine<T>& machine) {
  const auto y = load_as<T>(call.output(0)), g = load_as<T>(call.upstream(0));
  const Index width = call.input(0).shape()[-1];
  std::vector<T> dx(y.size());
  for (Index first = 0; first < std::ssize(y); first += width) {
    const Index from = machine.source_of(first / width) * width;
    const T total = machine.sum(width, [&](Index k) {
      const T weight = machine.has(SumFault::Unweighted) ? 1 / static_cast<T>(width) : y[from + k];
      return g[from + k] * (kIsLog ? 1 : weight);
    });
    for (Index i = first; i < first + width; ++i)
      dx[i] = kIsLog ? g[i] - machine.exp(y[i]) * total : y[i] * (g[i] - total);
  }
  store(dx, call.gradient(0));
}

// The mean over all rows. Its sums are the normalisers, so its faults are in the loop that writes.
template <class T>
void cross_entropy(const BackwardCall& call, const Machine<T>& machine) {
  const auto x = load_as<T>(call.input(0));
  const Values labels = load(call.input(1));
  const Index rows = std::ssize(labels), width = call.input(0).shape()[-1];
  const T g = load_as<T>(call.upstream(0))[0] / machine.divisor(rows);
  std::vector<T> dx(x.size());
  for (Index row = 0; row < rows - (machine.has(SumFault::DroppedRow) ? 1 : 0); ++row) {
    const T* const from = &x[machine.source_of(row) * width];
    const T largest = *std::max_element(from, from + width);
    T total = 0;
    for (Index k = 0; k < width; ++k) total += machine.exp(from[k] - largest);
    const T factor = machine.has(SumFault::DoubledRow) && row == rows / 2 ? 2 * g : g;
    for (Index k = 0; k < width - (machine.has(SumFault::DroppedTail) ? 8 : 0); ++k) {
      const T p = machine.exp(x[row * width + k] - largest) / total;
      dx[row * width + k] = (p - (static_cast<double>(k) == labels[row] ? 1 : 0)) * factor;
    }
  }
  store(dx, call.gradient(0));
}

template <class T>
void matmul(const BackwardCall& call, const Machine<T>& machine) {
  const auto a = load_as<T>(call.input(0)), b = load_as<T>(call.input(1));
  const auto g = load_as<T>(call.upstream(0));
  const Index rows = call.input(0).shape()[0], inner = call.input(0).shape()[1];
  const Index columns = call.input(1).shape()[1];
  std::vector<T> da(a.size()), db(b.size());
  for (Index k = 0; k < inner; ++k) {
    for (Index i = 0; i < rows; ++i)
      da[i * inner + k] =
          machine.sum(columns, [&](Index j) { return g[i * columns + j] * b[k * columns + j]; });
    for (Index j = 0; j < columns; ++j)
      db[k * columns + j] =
          machine.sum(rows, [&](Index i) { return a[i * inner + k] * g[i * columns + j]; });
  }
  store(da, call.gradient(0));
  store(db, call.gradient(1));
}

template <class T>
void bias(const BackwardCall& call, const Machine<T>& machine) {
  const auto g = load_as<T>(call.upstream(0));
  const Index width = call.input(1).size();
  std::vector<T> dbias(width);
  for (Index k = 0; k < width; ++k)
    dbias[k] = machine.sum(std::ssize(g) / width, [&](Index row) { return g[row * width + k]; });
  store(g, call.gradient(0));
  store(dbias, call.gradient(1));
}

// One head that is not causal, from the saved logsumexp and D = rowsum(dO * O).
template <class T>
void attention(const BackwardCall& call, const Machine<T>& machine) {
  const auto q = load_as<T>(call.input(0)), k = load_as<T>(call.input(1)),
             v = load_as<T>(call.input(2));
  const auto y = load_as<T>(call.output(0)), g = load_as<T>(call.upstream(0));
  const auto logsumexp = load_as<T>(call.saved("logsumexp"));
  const Index queries = call.input(0).shape()[0], keys = call.input(1).shape()[0];
  const Index width = call.input(0).shape()[1];
  const T scale = machine.rsqrt(static_cast<T>(width));
  const auto dot = [&](const std::vector<T>& a, Index i, const std::vector<T>& b, Index j) {
    T total = 0;
    for (Index c = 0; c < width; ++c) total += a[i * width + c] * b[j * width + c];
    return total;
  };
  std::vector<T> p(queries * keys), ds(p.size()), dq(q.size()), dk(k.size()), dv(v.size());
  for (Index i = 0; i < queries; ++i) {
    const T d = dot(g, machine.source_of(i), y, machine.source_of(i));
    for (Index j = 0; j < keys; ++j) {
      p[i * keys + j] = machine.exp(dot(q, i, k, j) * scale - logsumexp[i]);
      ds[i * keys + j] = p[i * keys + j] * (dot(g, i, v, j) - d) * scale;
    }
  }
  for (Index c = 0; c < width; ++c) {
    for (Index i = 0; i < queries; ++i)
      dq[i * width + c] =
          machine.sum(keys, [&](Index j) { return ds[i * keys + j] * k[j * width + c]; });
    for (Index j = 0; j < keys; ++j) {
      dk[j * width + c] =
          machine.sum(queries, [&](Index i) { return ds[i * keys + j] * q[i * width + c]; });
      dv[j * width + c] =
          machine.sum(queries, [&](Index i) { return p[i * keys + j] * g[i * width + c]; });
    }
  }
  store(dq, call.gradient(0));
  store(dk, call.gradient(1));
  store(dv, call.gradient(2));
}

template <class T>
void activation(const std::string& name, const BackwardCall& call, const Machine<T>& machine) {
  const auto x = load_as<T>(call.input(0)), y = load_as<T>(call.output(0));
  std::vector<T> dx = load_as<T>(call.upstream(0));
  for (std::size_t i = 0; i < dx.size(); ++i) {
    const T gate = 1 / (1 + machine.exp(-x[i]));
    dx[i] *= name == "tanh"      ? 1 - y[i] * y[i]
             : name == "sigmoid" ? y[i] * (1 - y[i])
                                 : gate * (1 + x[i] * (1 - gate));
  }
  store(dx, call.gradient(0));
}

template <class T>
BackwardKernel kernel_of(const std::string& name, Summation summation, SumFault fault) {
  using Kernel = void (*)(const BackwardCall&, const Machine<T>&);
  static const std::map<std::string, Kernel> kernels{{"rms_norm", norm<T>},
                                                     {"layer_norm", norm<T>},
                                                     {"softmax", softmax<T, false>},
                                                     {"log_softmax", softmax<T, true>},
                                                     {"cross_entropy", cross_entropy<T>},
                                                     {"matmul", matmul<T>},
                                                     {"bias", bias<T>},
                                                     {"attention", attention<T>}};
  return [=](const BackwardCall& call) {
    const Machine<T> machine(call, summation, fault);
    kernels.contains(name) ? kernels.at(name)(call, machine) : activation(name, call, machine);
  };
}

// With only the shapes and attributes that the kernels take.
Op declaration_of(const std::string& name) {
  Op op = catalogue(name == "bias" ? "add" : name).without_kernels();
  const auto drawn = [&](const std::function<std::vector<Shape>(Index, Index, Index)>& shapes) {
    Op limited = op.with_fuzz_shapes([=](const FuzzDraw& draw) {
      const bool is_cubic = name == "attention";
      return Example{shapes(draw.extent("rows", 1, is_cubic ? 257 : FuzzDraw::kAnyExtent),
                            draw.extent("width", 1, is_cubic ? 257 : FuzzDraw::kAnyExtent),
                            draw.extent("depth", 1, 65))};
    });
    for (const auto& [attr, value] : op.default_attrs())
      limited = limited.with_attr_choices(attr, {value});
    return limited;
  };
  using Shapes = std::vector<Shape>;
  if (name.ends_with("softmax"))
    return drawn([](Index m, Index n, Index) { return Shapes{{m, n}}; });
  if (name == "cross_entropy")
    return drawn([](Index m, Index n, Index) { return Shapes{{m, n}, {m}}; });
  if (name == "bias") return drawn([](Index m, Index n, Index) { return Shapes{{m, n}, {n}}; });
  if (name == "matmul")
    return drawn([](Index m, Index n, Index k) { return Shapes{{m, k}, {k, n}}; });
  if (name == "attention")
    return drawn([](Index m, Index n, Index k) { return Shapes{{m, k}, {n, k}, {n, k}}; });
  return op;
}

}  // namespace

std::vector<Summation> summations() {
  return {Summation::InOrder, Summation::Tree, Summation::RoundedProducts, Summation::SplitK};
}

std::string to_string(Summation summation) {
  constexpr std::array kNames{"in_order", "tree", "rounded_products", "split_k"};
  return kNames.at(static_cast<std::size_t>(summation));
}

std::string to_string(SumFault fault) {
  constexpr std::array kNames{
      "no fault",          "a dropped tail",  "a dropped row",          "a doubled row",
      "an unweighted sum", "a wrong divisor", "a neighbour's statistic"};
  return kNames.at(static_cast<std::size_t>(fault));
}

Op shipping_op(const std::string& name, Summation summation, SumFault fault) {
  return declaration_of(name)
      .with_backward(float_dtypes(), Device::cpu(), kernel_of<float>(name, summation, fault))
      .with_backward(DType::F64, Device::cpu(),
                     kernel_of<double>(name, Summation::Tree, SumFault::None));
}

std::vector<std::string> shipping_op_names() {
  return {"rms_norm", "layer_norm", "softmax", "log_softmax", "cross_entropy", "matmul",
          "bias",     "attention",  "tanh",    "sigmoid",     "silu"};
}

}  // namespace gradcheck::testing::faults
