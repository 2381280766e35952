// Matrix products by cuBLAS. They are summed and stored in f32 or f64, and then rounded once.
#include <map>
#include <type_traits>
#include <vector>

#include <cublas_v2.h>

#include "ops/linalg/matmul.hpp"
#include "ops/support/cuda.cuh"

namespace gradcheck::ops::cuda {

inline void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw Error(cublasGetStatusName(status));
}

// A handle takes milliseconds to make, so each thread keeps one per GPU. They are never destroyed,
// since the runtime may have shut down by then.
inline cublasHandle_t cublas_for(const KernelCall& call) {
  thread_local std::map<int, cublasHandle_t> handles;
  cublasHandle_t& handle = handles[call.device().index()];
  if (handle == nullptr) check(cublasCreate(&handle));
  check(cublasSetStream(handle, call.stream()));
  return handle;
}

inline cudaDataType cuda_type(DType dtype) {
  if (dtype == DType::BF16) return CUDA_R_16BF;
  if (dtype == DType::F16) return CUDA_R_16F;
  return dtype == DType::F32 ? CUDA_R_32F : CUDA_R_64F;
}

/// Row-major matrices, as they are stored or transposed. `start` finds that of a product.
struct Factor {
  ConstTensorView view;
  Index stored_columns;
  Index (MatmulSizes::*start)(Index) const;
  cublasOperation_t operation = CUBLAS_OP_N;

  const void* matrix(const MatmulSizes& sizes, Index product) const {
    return static_cast<const char*>(view.raw()) + (sizes.*start)(product)*size_of(view.dtype());
  }
};

/// Adds up, in `out`, the [rows, columns] products of two factors whose shared extent is `inner`.
template <class T>
void multiply(const KernelCall& call, Factor left, Factor right, Index rows, Index inner,
              Index columns, const TensorView& out, Index (MatmulSizes::*out_start)(Index) const) {
  constexpr bool kIsDouble = std::is_same_v<T, double>;
  // cuBLAS takes factors of one type, which it widens only from 16 bits to f32.
  const DType shared = left.view.dtype();
  const bool takes_as_is = right.view.dtype() == shared && is_float(shared) &&
                           (shared == DType::F64) == kIsDouble && left.view.is_contiguous() &&
                           right.view.is_contiguous();
  std::vector<Scratch<T>> copies;
  for (Factor* factor : {&left, &right}) {
    if (takes_as_is) break;
    factor->view = copies.emplace_back(Scratch<T>::copy_of(call, factor->view)).view();
  }

  const MatmulSizes sizes(call);
  const Scratch<T> sums(call, out.size());
  for (Index i = 0; i < sizes.count() && rows > 0 && inner > 0 && columns > 0; ++i) {
    const T one = 1;
    const cudaDataType type = cuda_type(left.view.dtype());
    // cuBLAS is column-major, so it sees each matrix transposed, and the factors change places.
    check(cublasGemmEx_64(cublas_for(call), right.operation, left.operation, columns, rows, inner,
                          &one, right.matrix(sizes, i), type, right.stored_columns,
                          left.matrix(sizes, i), type, left.stored_columns, &one,
                          sums.data() + (sizes.*out_start)(i), cuda_type(DTypeOf<T>::value),
                          columns, kIsDouble ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
                          CUBLAS_GEMM_DEFAULT));
  }
  sums.store(Writer<T>(out));
}

struct MatmulKernels {
  static constexpr auto kInA = &MatmulSizes::a_start;
  static constexpr auto kInB = &MatmulSizes::b_start;
  static constexpr auto kInY = &MatmulSizes::y_start;

  template <class T>
  static void forward(const ForwardCall& call) {
    const MatmulSizes s(call);
    multiply<T>(call, {call.input(0), s.k, kInA}, {call.input(1), s.n, kInB}, s.m, s.k, s.n,
                call.output(0), kInY);
  }

  template <class T>
  static void backward(const BackwardCall& call) {
    const MatmulSizes s(call);
    const Factor upstream{call.upstream(0), s.n, kInY};
    if (call.wants_gradient(0)) {
      multiply<T>(call, upstream, {call.input(1), s.n, kInB, CUBLAS_OP_T}, s.m, s.n, s.k,
                  call.gradient(0), kInA);
    }
    if (call.wants_gradient(1)) {
      multiply<T>(call, {call.input(0), s.k, kInA, CUBLAS_OP_T}, upstream, s.k, s.m, s.n,
                  call.gradient(1), kInB);
    }
  }
};

}  // namespace gradcheck::ops::cuda
