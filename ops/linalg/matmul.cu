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

/// A row-major matrix, as it is stored or transposed.
struct Factor {
  ConstTensorView view;
  Index stored_columns;
  cublasOperation_t operation = CUBLAS_OP_N;
};

/// Writes the [rows, columns] product of two factors whose shared extent is `inner`.
template <class T>
void multiply(const KernelCall& call, Factor left, Factor right, Index rows, Index inner,
              Index columns, const Writer<T>& out) {
  constexpr bool kIsDouble = std::is_same_v<T, double>;
  // cuBLAS takes factors of one type, which it widens only from 16 bits to f32.
  const DType shared = left.view.dtype();
  const bool takes_as_is = right.view.dtype() == shared && is_float(shared) &&
                           is_contiguous(left.view) && is_contiguous(right.view) &&
                           (shared == DType::F64) == kIsDouble;
  std::vector<Scratch<T>> copies;
  for (Factor* factor : {&left, &right}) {
    if (takes_as_is) break;
    factor->view = copies.emplace_back(Scratch<T>::copy_of(call, factor->view)).view();
  }

  const Scratch<T> product(call, rows * columns);
  if (rows > 0 && inner > 0 && columns > 0) {
    const T one = 1;
    const T zero = 0;
    const cudaDataType type = cuda_type(left.view.dtype());
    // cuBLAS is column-major, so it sees each matrix transposed, and the factors change places.
    check(cublasGemmEx_64(cublas_for(call), right.operation, left.operation, columns, rows, inner,
                          &one, right.view.raw(), type, right.stored_columns, left.view.raw(), type,
                          left.stored_columns, &zero, product.data(), cuda_type(DTypeOf<T>::value),
                          columns, kIsDouble ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
                          CUBLAS_GEMM_DEFAULT));
  }
  product.store(out);
}

struct MatmulKernels {
  template <class T>
  static void forward(const ForwardCall& call) {
    const auto [m, k, n] = MatmulSizes(call);
    multiply(call, {call.input(0), k}, {call.input(1), n}, m, k, n, Writer<T>(call.output(0)));
  }

  template <class T>
  static void backward(const BackwardCall& call) {
    const auto [m, k, n] = MatmulSizes(call);
    const Factor upstream{call.upstream(0), n};
    multiply(call, upstream, {call.input(1), n, CUBLAS_OP_T}, m, n, k,
             Writer<T>::gradient(call, 0));
    multiply(call, {call.input(0), k, CUBLAS_OP_T}, upstream, k, m, n,
             Writer<T>::gradient(call, 1));
  }
};

}  // namespace gradcheck::ops::cuda
