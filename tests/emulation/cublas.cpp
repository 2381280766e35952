// A column-major matrix product, with cuBLAS's rules on types and strides.
#include <cublas_v2.h>

#include <gradcheck/core/dtype.hpp>
#include <gradcheck/core/shape.hpp>

#include "tests/emulation/machine.hpp"

using gradcheck::Index;

const char* cublasGetStatusName(cublasStatus_t status) {
  return status == CUBLAS_STATUS_SUCCESS ? "CUBLAS_STATUS_SUCCESS" : "CUBLAS_STATUS_INVALID_VALUE";
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  static int context = 0;
  *handle = reinterpret_cast<cublasHandle_t>(&context);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t /*stream*/) {
  return handle == nullptr ? CUBLAS_STATUS_INVALID_VALUE : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t /*handle*/, cublasOperation_t a_operation,
                               cublasOperation_t b_operation, Index m, Index n, Index k,
                               const void* alpha, const void* a, cudaDataType a_type,
                               Index a_stride, const void* b, cudaDataType b_type, Index b_stride,
                               const void* beta, void* c, cudaDataType c_type, Index c_stride,
                               cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  const bool is_double = compute == CUBLAS_COMPUTE_64F;
  const bool a_is_plain = a_operation == CUBLAS_OP_N;
  const bool b_is_plain = b_operation == CUBLAS_OP_N;
  if (a_type != b_type || (a_type == CUDA_R_64F) != is_double ||
      c_type != (is_double ? CUDA_R_64F : CUDA_R_32F) || a_stride < (a_is_plain ? m : k) ||
      b_stride < (b_is_plain ? k : n) || c_stride < m) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  // cudaDataType is in the order of DType here.
  gradcheck::dispatch_float(static_cast<gradcheck::DType>(a_type), [&]<class Stored>(Stored) {
    using T = std::conditional_t<std::is_same_v<Stored, double>, double, float>;
    gradcheck::emulation::enqueue(
        [=, scale = *static_cast<const T*>(alpha), kept = *static_cast<const T*>(beta)] {
          for (Index column = 0; column < n; ++column) {
            for (Index row = 0; row < m; ++row) {
              T sum = 0;
              for (Index i = 0; i < k; ++i) {
                sum += static_cast<const Stored*>(
                           a)[a_is_plain ? row + i * a_stride : i + row * a_stride] *
                       static_cast<const Stored*>(
                           b)[b_is_plain ? i + column * b_stride : column + i * b_stride];
              }
              T& result = static_cast<T*>(c)[row + column * c_stride];
              result = scale * sum + (kept == 0 ? 0 : kept * result);
            }
          }
        });
  });
  return CUBLAS_STATUS_SUCCESS;
}
