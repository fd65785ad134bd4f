/* setup.py compiles this, and learns from the names in the object what the compiler builds for.
 * That need not be the machine it runs on, and a universal build for macOS has two answers. */
#ifdef __x86_64__
int fr_targets_x86_64 = 1;
#else
int fr_targets_another_cpu = 1;
#endif

#ifdef _WIN32
int fr_targets_windows = 1;
#endif

#if defined(_WIN32) && !defined(__clang__)
#error "On Windows, fastreg needs Clang: GCC does not align the stack for AVX there."
#endif
