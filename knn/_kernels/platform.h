/* What the processor and the operating system offer. */
#ifndef KNN_PLATFORM_H
#define KNN_PLATFORM_H

#include <sched.h>
#include <sys/mman.h>
#include <sys/types.h>
#include <time.h>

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

#define knn_atomic_load(cell) __atomic_load_n(cell, __ATOMIC_ACQUIRE)
#define knn_exchange(cell, value) __atomic_exchange_n(cell, value, __ATOMIC_ACQ_REL)

static inline int knn_replace(ssize_t *cell, ssize_t expected, ssize_t value) {
    return __atomic_compare_exchange_n(cell, &expected, value, 0, __ATOMIC_ACQ_REL,
                                       __ATOMIC_ACQUIRE);
}

static inline double knn_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

#if defined(__x86_64__)
#define knn_relax() __builtin_ia32_pause()
#elif defined(__aarch64__)
#define knn_relax() __asm__ volatile("yield")
#else
#define knn_relax() ((void)0)
#endif
#define knn_yield_core() sched_yield()

#endif
