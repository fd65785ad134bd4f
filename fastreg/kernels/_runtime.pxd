from ._native cimport fr_job, fr_kernels, fr_type


cdef const fr_kernels *kernels_for(fr_type dtype) noexcept
cdef int count_threads(const fr_job *job, object n_threads) except -1
cdef int run(const fr_job *job, int n_threads) except -1
