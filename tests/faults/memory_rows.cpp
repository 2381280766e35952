// Kernels that read or write the wrong place. None really leaves its own buffers.
#include <algorithm>
#include <memory>
#include <numeric>

#include "tests/faults/row.hpp"
#include "tests/faults/small_ops.hpp"
#include "tests/faults/views.hpp"

namespace gradcheck::testing::faults {
namespace {

Op with_kernel(const Op& op, const BackwardKernel& kernel) {
  return op.with_backward(float_dtypes(), Device::cpu(), kernel);
}

Row gather_assigns() {
  const auto assigns = [](const Tensors& in, const Tensors& upstream) {
    Values dx(in[0].size());
    for (std::size_t i = 0; i < in[1].size(); ++i)
      dx[static_cast<Index>(in[1][i])] = upstream[0][i];
    return Tensors{dx};
  };
  return {.label = "gather assigns where it should add",
          .right = catalogue("embedding"),
          .faulty = with_plain_backward(catalogue("embedding"), assigns),
          .at = {{{2, 1}, {2}}, {{}, {0}}, {0.2, 0.3}},
          .gives = {{0.3, 0}, {0.5, 0}}};
}

Row accumulation_overwrites() {
  const auto adds = [](const BackwardCall& call) {
    store(Values{load(call.gradient(0))[0] + 2 * load(call.upstream(0))[0]}, call.gradient(0));
  };
  return {.label = "a kernel that promises to accumulate overwrites",
          .right = with_kernel(times(2), adds).with_accumulation(),
          .faulty = times(2).with_accumulation(),
          .at = {{{1}}, {}, {1}},
          .gives = {{2}, {3}}};
}

template <class T>
struct Moments {
  /// Of one column of a row-major matrix.
  Moments(const T* x, Index rows, Index columns) {
    for (Index n = 0; n < rows; ++n) mean += x[n * columns];
    mean /= rows;
    T squares = 0;
    for (Index n = 0; n < rows; ++n) squares += (x[n * columns] - mean) * (x[n * columns] - mean);
    rstd = 1 / math::sqrt(squares / rows + 1e-5);
  }
  T normalise(const T& x) const { return (x - mean) * rstd; }

  T mean = 0;
  T rstd = 0;
};

/// Above `largest_batch` its backward pass reads the upstream gradient as [channels, batch].
Op batch_norm(Index largest_batch) {
  const Op op =
      Op("batch_norm").with_input("x").with_input("bias").with_reference([](auto in, auto out) {
        const Index batch = in[0].shape()[0], channels = in[1].size();
        for (Index c = 0; c < channels; ++c) {
          const Moments moments(&in[0][c], batch, channels);
          for (Index n = 0; n < batch; ++n)
            out[0](n, c) = moments.normalise(in[0](n, c)) + in[1][c];
        }
      });
  return with_plain_backward(op, [=](const Tensors& in, const Tensors& upstream) {
    const Index channels = std::ssize(in[1]), batch = std::ssize(in[0]) / channels;
    Values dx(in[0].size()), dbias(channels);
    for (Index c = 0; c < channels; ++c) {
      const Moments moments(&in[0][c], batch, channels);
      const auto unit = [&](Index n) { return moments.normalise(in[0][n * channels + c]); };
      const auto g = [&](Index n) {
        return upstream[0][batch > largest_batch ? c * batch + n : n * channels + c];
      };
      double along_unit = 0;
      for (Index n = 0; n < batch; ++n) {
        dbias[c] += g(n);
        along_unit += g(n) * unit(n);
      }
      for (Index n = 0; n < batch; ++n) {
        dx[n * channels + c] =
            moments.rstd * (g(n) - (dbias[c] + unit(n) * along_unit) / static_cast<double>(batch));
      }
    }
    return Tensors{dx, dbias};
  });
}

Row second_path_has_wrong_stride() {
  constexpr Index kBatch = 769;
  Values channel(2 * kBatch);
  for (Index n = 0; n < kBatch; ++n) channel[2 * n + 1] = 1;
  return {.label = "batch norm's path for a batch above 768 has the wrong stride",
          .right = batch_norm(FuzzDraw::kAnyExtent),
          .faulty = batch_norm(768),
          .at = {{{kBatch, 2}, {2}}, {}, channel},
          .gives = {.faulty = {384, 385}, .right = {0, 769}, .input = 1}};
}

Row launch_fails() {
  const auto one_block_per_item = [](const BackwardCall& call) {
    if (call.input(0).size() <= 65535) store(load(call.upstream(0)), call.gradient(0));
  };
  return {.label = "nothing is launched from a batch of 65,536 on",
          .right = times(1),
          .faulty = with_kernel(times(1), one_block_per_item),
          .at = {{{65536}}},
          .gives = {.faulty = {NAN}}};
}

Row stride_zero_ignored() {
  const auto loss = [](bool heeds_stride) {
    const auto backward = [=](const BackwardCall& call) {
      const Values labels = load(call.input(1));
      const Values g = load(heeds_stride ? call.upstream(0) : as_contiguous(call.upstream(0)));
      const Values probabilities = row_softmax_of(load(call.input(0)), std::ssize(labels));
      store(cross_entropy_gradient(probabilities, labels, g), call.gradient(0));
    };
    return with_kernel(cross_entropy().without_kernels(), backward)
        .with_layouts({Layout::Broadcast});
  };
  return {.label = "cross-entropy reads a stride-0 upstream gradient with stride 1",
          .right = loss(true),
          .faulty = loss(false),
          .at = {{{2, 2}, {2}}, {{0}, {0}}, {1}, {{"reduction", "none"}}},
          .gives = {{-0.5, 0.5, NAN, NAN}, {-0.5, 0.5, -0.5, 0.5}},
          .property = GradientProperty::LayoutInvariance};
}

/// The sum of max(0, 1 - x[0] + x[k]) over k > 0. Two threads take half of the classes each, and
/// subtract their totals from the gradient of x[0].
///
/// A real race would be undefined behaviour, and might never show. So the runs go through the
/// three ways in which two updates can interleave: in turn, or with either one lost.
Op margin_loss(bool has_barrier) {
  const Op op = with_output_shape("margin_loss", {}).with_reference([](auto in, auto out) {
    for (Index k = 1; k < in[0].size(); ++k) out[0][0] += math::max(1 - in[0][0] + in[0][k], 0);
  });
  const auto runs = std::make_shared<int>(0);
  const auto backward = [=](const Values& x, const Values& g) {
    const int loser = has_barrier ? -1 : (*runs)++ % 3 - 1;
    Values dx(x.size());
    for (Index k = 1; k < std::ssize(x); ++k) {
      dx[k] = 1 - x[0] + x[k] > 0 ? g[0] : 0;
      if (k % 2 != loser) dx[0] -= dx[k];
    }
    return dx;
  };
  return with_gradient(op, backward).with_determinism();
}

Row two_threads_race() {
  return {.label = "two threads of a margin loss update one element without a barrier",
          .right = margin_loss(true),
          .faulty = margin_loss(false),
          .at = {{{6}}, {{0.25, 0.5, -0.25, 1, -2, 0}}},
          .property = GradientProperty::Determinism};
}

double dot(const Values& a, const Values& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// For one row: y (g - g . y).
void softmax_backward(const BackwardCall& call) {
  const Values y = load(call.output(0));
  Values g = load(call.upstream(0));
  const double mean = dot(g, y);
  for (std::size_t i = 0; i < g.size(); ++i) g[i] = y[i] * (g[i] - mean);
  store(g, call.gradient(0));
}

Row upstream_overwritten() {
  const Op op = catalogue("softmax").without_kernels();
  const auto overwrites = [](const BackwardCall& call) {
    softmax_backward(call);
    store(load(call.gradient(0)), writable(call.upstream(0)));
  };
  return {.label = "softmax writes its result over the upstream gradient",
          .right = with_kernel(op, softmax_backward),
          .faulty = with_kernel(op, overwrites),
          .at = {{{2}}, {{0}}, {1, 0}},
          .gives = {{0.25, -0.25}, {0.25, -0.25}}};
}

Row unsafe_in_place() {
  const auto in_place = [](const BackwardKernel& kernel) {
    return with_kernel(catalogue("softmax").without_kernels(), kernel)
        .with_in_place({.over = InPlace::Over::Output});
  };
  const auto in_two_passes = [](const BackwardCall& call) {
    Values dx = load(call.upstream(0));
    const double mean = dot(dx, load(call.output(0)));
    for (double& value : dx) value -= mean;
    store(dx, call.gradient(0));
    std::ranges::transform(dx, load(call.output(0)), dx.begin(), std::multiplies());
    store(dx, call.gradient(0));
  };
  return {.label = "softmax, declared safe in place, reads y after writing over it",
          .right = in_place(softmax_backward),
          .faulty = in_place(in_two_passes),
          .at = {{{2}}, {{0}}, {1, 0}},
          .gives = {{0.25, 0.25}, {0.25, -0.25}}};
}

// Its loss and its gradient are both right.
Row input_used_as_scratch() {
  const Op right = cross_entropy();
  const auto forward = [=](const ForwardCall& call) {
    right.forward(call.dtype(), Device::cpu())(call);
    store(row_softmax_of(load(call.input(0)), call.input(1).size()), writable(call.input(0)));
  };
  const auto backward = [](const Tensors& in, const Tensors& upstream) {
    return Tensors{cross_entropy_gradient(in[0], in[1], upstream[0])};
  };
  return {.label = "cross-entropy's forward pass keeps the probabilities in its input",
          .right = right,
          .faulty = with_plain_backward(right.without_kernels(), backward)
                        .with_forward(float_dtypes(), Device::cpu(), forward),
          .at = {.shapes = {{3, 5}, {3}}, .attrs = {{"reduction", "none"}}}};
}

Row empty_slice_writes_nothing() {
  const auto slice = [](bool returns_early) {
    const Op op = with_output_shape("empty_slice", {0, 3}).with_reference([](auto, auto) {});
    return with_kernel(op, [=](const BackwardCall& call) {
      if (returns_early && call.upstream(0).size() == 0) return;
      store(Values(call.input(0).size()), call.gradient(0));
    });
  };
  return {.label = "slice does nothing when its output is empty",
          .right = slice(false),
          .faulty = slice(true),
          .at = {{{2, 3}}},
          .gives = {Values(6, NAN), Values(6, 0)}};
}

Row offset_overflows() {
  static constexpr Index kWidth = 256;
  const auto with_16_bit_offsets = [](const Tensors& in, const Tensors& upstream) {
    Values dx(in[0].size());
    for (Index i = 0; i < std::ssize(upstream[0]); ++i) {
      const auto row = static_cast<Index>(in[1][i / kWidth]);
      const auto offset = static_cast<std::int16_t>(row * kWidth + i % kWidth);
      // A negative one would land in someone else's memory.
      if (offset >= 0) dx[offset] += upstream[0][i];
    }
    return Tensors{dx};
  };
  return {.label = "embedding's row times width overflows its index type",
          .right = catalogue("embedding"),
          .faulty = with_plain_backward(catalogue("embedding"), with_16_bit_offsets),
          .at = {{{129, kWidth}, {1}}, {{}, {128}}, {1}},
          .gives = {.faulty = {0}, .right = {1}, .first = 128 * kWidth}};
}

}  // namespace

std::vector<Row> memory_rows() {
  return {gather_assigns(),
          accumulation_overwrites(),
          second_path_has_wrong_stride(),
          launch_fails(),
          stride_zero_ignored(),
          two_threads_race(),
          upstream_overwritten(),
          unsafe_in_place(),
          input_used_as_scratch(),
          empty_slice_writes_nothing(),
          offset_overflows()};
}

}  // namespace gradcheck::testing::faults
