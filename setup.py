"""Builds the extensions, with the C kernels compiled once per (instruction set, dtype)."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# -std=c11 turns FMA contraction off, so it is asked for by name.
FLAGS = ["-std=c11", "-O3", "-g0", "-ffp-contract=fast"]
POSIX_FLAGS = ["-fvisibility=hidden", "-pthread"]
# What Python's own flags say elsewhere. Its older headers do not define MS_WIN64 for MinGW.
WINDOWS_FLAGS = ["-DNDEBUG", "-fwrapv", "-DMS_WIN64="]
# Python's own flags, and the default of trapping arithmetic, keep loops from being vectorised.
KERNEL_FLAGS = ["-Wall", "-Wextra", "-fno-wrapv", "-fno-trapping-math"]

AVX2 = ["-mavx2", "-mfma", "-mf16c"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]
X86_64_SETS = {"avx2": (256, AVX2), "avx512": (512, AVX512)}
ONE_LANE = os.environ.get("FASTREG_ONE_LANE", "") not in ("", "0")

MACROS = [("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")]
if ONE_LANE:
    MACROS.append(("FR_ONE_LANE", "1"))

RUNTIME = "fastreg.kernels._runtime"
C_FILES = sorted(str(path) for path in Path("src_c").iterdir())


def instruction_sets(targets: set[str]) -> dict[str, tuple[int, list[str]]]:
    """The width and the flags of each."""
    sets = {"baseline": (0 if ONE_LANE else 128, [])}
    if "x86_64" in targets and not ONE_LANE:
        # One command compiles both halves of a universal build for macOS.
        only_x86_64 = ["-Xarch_x86_64"] if "another_cpu" in targets else []
        for isa, (bits, flags) in X86_64_SETS.items():
            sets[isa] = bits, [word for flag in flags for word in (*only_x86_64, flag)]
    return sets


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or True
        if sys.platform == "win32":  # Microsoft's compiler has no vector types
            self.compiler = "mingw32"  # setuptools' name for one with GCC's options
            os.environ.setdefault("CC", "clang")

    def build_extensions(self) -> None:
        targets = self.find_targets()
        is_windows = "windows" in targets
        self.flags = FLAGS + (WINDOWS_FLAGS if is_windows else POSIX_FLAGS)
        self.instruction_sets = instruction_sets(targets)
        for ext in self.extensions:
            ext.extra_compile_args = self.flags
            ext.extra_link_args = [] if is_windows else ["-pthread"]
        super().build_extensions()

    def find_targets(self) -> set[str]:
        (compiled,) = self.compiler.compile(["src_c/target.c"], output_dir=self.build_temp)
        names = Path(compiled).read_bytes()
        known = ("x86_64", "another_cpu", "windows")
        return {target for target in known if f"fr_targets_{target}".encode() in names}

    def get_export_symbols(self, ext: Extension) -> None:
        """The sources mark them. setuptools' own list is in a form that not all linkers take."""

    def build_extension(self, ext: Extension) -> None:
        if ext.name == RUNTIME:
            with ThreadPoolExecutor() as pool:
                variants = product(self.instruction_sets, (32, 64))
                ext.extra_objects = list(pool.map(self.compile_variant, variants))
        super().build_extension(ext)

    def compile_variant(self, variant: tuple[str, int]) -> str:
        isa, real_bits = variant
        vector_bits, isa_flags = self.instruction_sets[isa]
        table = f"fr_{isa}_{real_bits}"
        macros = {"FR_TABLE": table, "FR_REAL_BITS": real_bits, "FR_VECTOR_BITS": vector_bits}
        (compiled,) = self.compiler.compile(
            ["src_c/kernels.c"],
            output_dir=str(Path(self.build_temp, table)),
            macros=[(name, str(value)) for name, value in macros.items()],
            extra_postargs=self.flags + KERNEL_FLAGS + isa_flags,
        )
        return compiled

    def run(self) -> None:
        super().run()
        # In the checkout's root the source folder shadows the installed package, so it gets a
        # copy. A process may have the old one mapped: replace it, never write into it.
        for ext in self.extensions:
            beside_source = Path(self.get_ext_filename(ext.name))
            beside_source.unlink(missing_ok=True)
            shutil.copy(Path(self.build_lib, beside_source), beside_source)


def extension(source: Path) -> Extension:
    name = ".".join(source.with_suffix("").parts)
    return Extension(
        name,
        [str(source), *(["src_c/cpu.c", "src_c/pool.c"] if name == RUNTIME else [])],
        include_dirs=["src_c", numpy.get_include()],
        define_macros=MACROS,
        depends=C_FILES if name == RUNTIME else ["src_c/kernels.h", "src_c/pool.h"],
    )


setup(
    cmdclass={"build_ext": BuildKernels},
    # Only dates tell what is stale, so each mode has a folder of its own.
    options={"build": {"build_base": "build/one-lane" if ONE_LANE else "build"}},
    ext_modules=cythonize(
        [extension(source) for source in sorted(Path("fastreg").rglob("*.pyx"))],
        build_dir="build",
        compiler_directives={
            "language_level": 3,
            "cdivision": True,
            "auto_pickle": False,
            "freethreading_compatible": True,
        },
    ),
)
