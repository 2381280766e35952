#include <algorithm>

#include "tests/faults/attention.hpp"
#include "tests/faults/row.hpp"
#include "tests/faults/small_ops.hpp"
#include "tests/faults/triggered.hpp"
#include "tests/faults/variants.hpp"
#include "tests/faults/views.hpp"

namespace gradcheck::testing::faults {
namespace {

/// The kernel of a row that takes any shape.
Op of_row(std::string_view start_of_label, bool is_faulty) {
  for (const std::vector<Row>& rows : {formula_rows(), rounding_rows(), memory_rows()}) {
    for (const Row& row : rows) {
      if (row.label.starts_with(start_of_label)) return is_faulty ? *row.faulty : row.right;
    }
  }
  throw Error("no row starts with " + std::string(start_of_label));
}

/// The catalogue's op, with `fault` for a backward kernel. That gets the right one too.
Op of_catalogue(std::string_view name, bool is_faulty,
                const std::function<void(const BackwardCall&, const BackwardKernel&)>& fault) {
  Op op = catalogue(name);
  if (!is_faulty) return op;
  return op.with_backward(float_dtypes(), Device::cpu(), [=](const BackwardCall& call) {
    fault(call, op.backward(call.dtype(), Device::cpu()));
  });
}

Example a_vector(const FuzzDraw& draw) { return {{{draw.extent("length", 1)}}}; }

Op cheaper_formula(bool is_faulty) {
  const Op op = of_row("a log(b", false).with_fuzz_shapes(FuzzShapes::elementwise());
  return with_plain_backward(op, [=](const Tensors& in, const Tensors& upstream) {
    Tensors gradients{upstream[0], upstream[0]};
    for (std::size_t i = 0; i < in[0].size(); ++i) {
      const double a = in[0][i], b = in[1][i];
      gradients[0][i] *= is_faulty && a > 1e10 ? -1 / b : -std::log1p(1 / b);
      gradients[1][i] *= a / (b * (1 + b));
    }
    return gradients;
  });
}

void keeps_first_term(const BackwardCall& call, const BackwardKernel& right) {
  right(call);
  const Values g = load(call.upstream(0));
  if (call.wants_gradient(0) && call.input(0).size() == 1 && !g.empty())
    store(Values{g[0]}, call.gradient(0));
}

/// Embedding, which adds or assigns each row's gradient, at an offset of type Offset.
template <class Offset>
void scatter_rows(const BackwardCall& call, bool adds) {
  const Values indices = load(call.input(1));
  const Values g = load(call.upstream(0));
  const Index width = call.input(0).shape()[1];
  Values dx(call.input(0).size());
  for (Index i = 0; i < std::ssize(g); ++i) {
    const auto offset =
        static_cast<Offset>(static_cast<Index>(indices[i / width]) * width + i % width);
    if (offset >= 0) dx[offset] = g[i] + (adds ? dx[offset] : 0);
  }
  store(dx, call.gradient(0));
}

Op sigmoid_from_output(bool is_faulty) {
  return of_catalogue("sigmoid", is_faulty, [](const BackwardCall& call, auto&) {
    Values g = load(call.upstream(0));
    std::ranges::transform(g, load(call.output(0)), g.begin(),
                           [](double v, double y) { return v * y * (1 - y); });
    store(g, call.gradient(0));
  });
}

// det(A) times the inverse is the cofactors, unless there is no inverse.
void zero_if_singular(const BackwardCall& call, const BackwardKernel& right) {
  right(call);
  const Values determinants = load(call.output(0));
  Values dx = load(call.gradient(0));
  for (std::size_t i = 0; i < dx.size(); ++i)
    dx[i] *= determinants[i * determinants.size() / dx.size()] != 0;
  store(dx, call.gradient(0));
}

Op norm_without_epsilon(bool is_faulty) {
  return of_catalogue("layer_norm", is_faulty,
                      [](const BackwardCall& call, const BackwardKernel& right) {
                        right(call);
                        if (!call.wants_gradient(0)) return;
                        const Values rstd = load(call.saved("rstd"));
                        Values dx = load(call.gradient(0));
                        for (std::size_t i = 0; i < dx.size(); ++i) {
                          const double own = rstd[i / call.input(1).size()];
                          if (dx[i] != 0)
                            dx[i] /= std::sqrt(1 - call.attrs().number("eps") * own * own);
                        }
                        store(dx, call.gradient(0));
                      })
      .with_attr_choices("eps", {1e-5});
}

/// Over a vector, with windows that do not overlap. The last may overhang.
Op average_pool(bool is_faulty) {
  const auto count_at = [](Index i, Index length, Index window) {
    return std::min(window, length - i / window * window);
  };
  const auto backward = [=](const BackwardCall& call) {
    const Index window = call.attrs().integer("window");
    const Values g = load(call.upstream(0));
    Values dx(call.input(0).size());
    for (Index i = 0; i < std::ssize(dx); ++i)
      dx[i] = g[i / window] / (is_faulty ? window : count_at(i, std::ssize(dx), window));
    store(dx, call.gradient(0));
  };
  return Op("avg_pool")
      .with_input("x")
      .with_attr("window", 2)
      .with_attr_choices("window", {1, 2, 3, 4})
      .with_shape_rule([](const std::vector<Shape>& in, const Attrs& attrs) {
        if (in[0][0] < attrs.integer("window")) throw Error("expected at least one whole window");
        return std::vector{Shape{(in[0][0] - 1) / attrs.integer("window") + 1}};
      })
      .with_fuzz_shapes(a_vector)
      .with_reference([=](auto in, auto out, const Attrs& attrs) {
        const Index window = attrs.integer("window");
        for (Index i = 0; i < in[0].size(); ++i)
          out[0][i / window] += in[0][i] / count_at(i, in[0].size(), window);
      })
      .with_backward(float_dtypes(), Device::cpu(), backward);
}

Op sinc_through_select(bool is_faulty) {
  Op op = catalogue("sinc");
  if (!is_faulty) return op;
  return op.with_double_backward(
      float_dtypes(), Device::cpu(), [=](const DoubleBackwardCall& call) {
        op.double_backward(call.dtype(), Device::cpu())(call);
        Values dx = load(call.gradient(0));
        std::ranges::transform(dx, load(call.input(0)), dx.begin(),
                               [](double own, double x) { return x == 0 ? NAN : own; });
        store(dx, call.gradient(0));
      });
}

Op attention(AttentionFault fault, bool is_faulty) {
  return flash_attention(is_faulty ? fault : AttentionFault::None)
      .with_fuzz_shapes([](const FuzzDraw& draw) {
        const Shape shape{draw.extent("tokens", 1, 257), draw.extent("width", 1, 65)};
        return Example{{shape, shape, shape},
                       {{"padding", draw.integer("padding", 0, shape[0] - 1)}}};
      });
}

}  // namespace

std::vector<Op> triggered_ops(bool are_faulty) {
  const auto row = [&](std::string_view label) { return of_row(label, are_faulty); };
  const auto wrapping = [&](std::string_view name, const auto& fault) {
    return of_catalogue(name, are_faulty, fault);
  };
  const auto a_short_vector = [](const FuzzDraw& draw) {
    return Example{{{draw.extent("length", 1, 257)}}};
  };
  const auto a_matrix_and_a_row = [](const FuzzDraw& draw) {
    return Example{{{draw.extent("rows", 1), draw.extent("row", 1)}, {draw.extent("row", 1)}}};
  };
  const auto labelled_rows = [](const FuzzDraw& draw) {
    return Example{{{draw.extent("rows", 1), draw.extent("classes", 1)}, {draw.extent("rows", 1)}}};
  };
  const std::vector<std::pair<const char*, Op>> named{
      {"tail_sign_lost", row("log-sigmoid")},
      {"cheaper_formula", cheaper_formula(are_faulty)},
      {"broadcast_not_summed", wrapping("sub", keeps_first_term)},
      {"gather_assigns",
       wrapping("embedding", [](auto& call, auto&) { scatter_rows<Index>(call, false); })},
      {"tile_padded_with_zero", attention(AttentionFault::PadsWithZero, are_faulty)},
      {"second_path_stride", row("batch norm's path").with_fuzz_shapes(a_matrix_and_a_row)},
      {"launch_limit", row("nothing is launched")},
      {"stride_zero_ignored", row("cross-entropy reads")
                                  .with_fuzz_shapes(labelled_rows)
                                  .with_attr_choices("reduction", {"none"})
                                  .with_attr_choices("ignore_index", {-100})},
      {"masked_row_nan", attention(AttentionFault::KeepsMaskedRow, are_faulty)},
      {"power_divides_by_x", row("a power's slope")},
      {"product_overflows", row("prod multiplies").with_fuzz_shapes(a_short_vector)},
      {"tail_sinc_cancels", row("sinc's slope")},
      {"tail_sigmoid_saturates", sigmoid_from_output(are_faulty)},
      {"tail_square_overflows", row("asinh squares")},
      {"sum_in_bf16",
       only_in(row("a convolution's bias"), DType::BF16).with_fuzz_shapes(a_matrix_and_a_row)},
      {"every_tie_gets_all", row("max gives").with_fuzz_shapes(a_vector)},
      {"clamp_equal_bounds", row("clamp passes")},
      {"singular_det", wrapping("det", zero_if_singular)},
      {"epsilon_forward_only", norm_without_epsilon(are_faulty)},
      {"overhanging_window", average_pool(are_faulty)},
      {"always_causal", attention(AttentionFault::AlwaysCausal, are_faulty)},
      {"select_hides_nan", sinc_through_select(are_faulty)},
      {"shift_by_whole_row", row("logcumsumexp's").with_fuzz_shapes(a_short_vector)},
      {"empty_slice", wrapping("slice",
                               [](auto& call, auto& right) {
                                 if (call.upstream(0).size() > 0) right(call);
                               })},
      {"offset_overflows",
       wrapping("embedding", [](auto& call, auto&) { scatter_rows<std::int16_t>(call, true); })}};
  std::vector<Op> ops;
  ops.reserve(named.size());
  for (const auto& [name, op] : named) ops.push_back(op.with_name(name));
  return ops;
}

}  // namespace gradcheck::testing::faults
