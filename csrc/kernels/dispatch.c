#include "kernels/kernels.h"

extern const rd_kernels rd_portable_kernels, rd_avx2_kernels, rd_avx512_kernels;

const rd_kernels *rd_kernels_of(int kernel) {
#ifdef RD_X86_KERNELS
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512vl");
    if (kernel == 1 && avx2)
        return &rd_avx2_kernels;
    if (kernel == 2 && avx2 && avx512)
        return &rd_avx512_kernels;
#endif
    return kernel == 0 ? &rd_portable_kernels : NULL;
}

const char *rd_kernel_name(int kernel) {
    const rd_kernels *kernels = rd_kernels_of(kernel);
    return kernels ? kernels->name : NULL;
}
