#include "ops/support/complex.hpp"

namespace gradcheck::ops {

std::vector<Complex> load_complex(const ConstTensorView& view, const Shape& broadcast_to) {
  std::vector<Complex> values(view.size());
  load(view, values.data());
  const Strided source = Strided::broadcast(view.shape(), broadcast_to);
  std::vector<Complex> copies(broadcast_to.size());
  for (Index i = 0; i < broadcast_to.size(); ++i) copies[i] = values[source(i)];
  return copies;
}

void store_complex_sums(const std::vector<Complex>& terms, const Shape& shape,
                        const TensorView& view) {
  const Strided target = Strided::broadcast(view.shape(), shape);
  std::vector<Complex> sums(view.size());
  for (Index i = 0; i < shape.size(); ++i) sums[target(i)] += terms[i];
  store(sums.data(), view);
}

}  // namespace gradcheck::ops
