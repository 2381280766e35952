// The part of cuBLAS that the project calls, for the test device.
#pragma once

#include <cstdint>

#include <cuda_runtime_api.h>

struct cublasContext;
using cublasHandle_t = cublasContext*;

enum cublasStatus_t : std::uint8_t { CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_INVALID_VALUE };
enum cublasOperation_t : std::uint8_t { CUBLAS_OP_N, CUBLAS_OP_T };
enum cudaDataType : std::uint8_t { CUDA_R_64F, CUDA_R_32F, CUDA_R_16F, CUDA_R_16BF };
enum cublasComputeType_t : std::uint8_t { CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_64F };
enum cublasGemmAlgo_t : std::uint8_t { CUBLAS_GEMM_DEFAULT };

const char* cublasGetStatusName(cublasStatus_t status);
cublasStatus_t cublasCreate(cublasHandle_t* handle);
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream);
cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t a_operation,
                               cublasOperation_t b_operation, std::int64_t m, std::int64_t n,
                               std::int64_t k, const void* alpha, const void* a,
                               cudaDataType a_type, std::int64_t a_stride, const void* b,
                               cudaDataType b_type, std::int64_t b_stride, const void* beta,
                               void* c, cudaDataType c_type, std::int64_t c_stride,
                               cublasComputeType_t compute, cublasGemmAlgo_t algorithm);
