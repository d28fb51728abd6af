"""Which vector instructions this CPU and its operating system allow."""

cdef extern from *:
    """
    #if defined(__GNUC__) && defined(__x86_64__)
    #define KR_HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define KR_HAS(feature) 0
    #endif
    #define KR_AVX2 (KR_HAS("avx2") && KR_HAS("fma"))
    #define KR_AVX512 (KR_AVX2 && KR_HAS("avx512f") && KR_HAS("avx512dq") \\
                       && KR_HAS("avx512vl") && KR_HAS("avx512bw"))
    """
    bint KR_AVX2
    bint KR_AVX512


def instruction_sets():
    """The builds that can run here, slowest first."""
    return ["baseline", "avx2", "avx512"][:3 if KR_AVX512 else 2 if KR_AVX2 else 1]
