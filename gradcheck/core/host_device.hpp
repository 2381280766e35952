// Marks a function that both CPU and CUDA code call.
#pragma once

#ifdef __CUDACC__
#define GRADCHECK_HOST_DEVICE __host__ __device__
#else
#define GRADCHECK_HOST_DEVICE
#endif
