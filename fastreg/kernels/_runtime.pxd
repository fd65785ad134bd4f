from ._native cimport fr_job, fr_kernels, fr_team, fr_type


cdef const fr_kernels *kernels_for(fr_type dtype) noexcept nogil
cdef int usable_threads(const fr_job *job, int wanted) noexcept nogil
cdef int count_threads(const fr_job *job, object n_threads) except -1
cdef int allowed_threads(object n_threads) except -1
cdef int run(const fr_job *job, int n_threads) except -1
cdef int run_on(fr_team team, const fr_job *job, int n_threads) except -1
cdef void run_to_the_end(const fr_job *job, int n_threads) noexcept nogil
