/* What the processor and the operating system offer. */
#ifndef KNN_PLATFORM_H
#define KNN_PLATFORM_H

#include <sys/mman.h>

#ifdef __x86_64__
#define knn_has(feature) __builtin_cpu_supports(feature)
#else
#define knn_has(feature) 0
#endif
#define knn_has_avx2() (knn_has("avx2") && knn_has("fma") && knn_has("bmi2"))
#define knn_has_avx512() \
    (knn_has_avx2() && knn_has("avx512vl") && knn_has("avx512bw") && knn_has("avx512dq") \
     && knn_has("avx512vnni"))
#ifndef MADV_HUGEPAGE
#define MADV_HUGEPAGE MADV_NORMAL
#endif

#endif
