"""Tells the functions and the libraries of CUDA and ROCm from a program's own.

The recorder is built with these lists too, by tools/generate_headers.py.
"""

import os
import re

_MATH = ("blas", "dnn", "fft", "rand", "solver", "sparse")

CAMEL_CASE_PREFIXES = (
    *("cu", "cuda", "hip", "__cu", "__cuda", "__hip", "nccl", "miopen"),
    *(vendor + library for vendor in ("cu", "hip") for library in _MATH),
)
"""A capital follows these in a function's name."""

OTHER_PREFIXES = (
    *(f"roc{library}_" for library in _MATH),
    "hsa_",
    # HIP exports these two with C++ linkage.
    "_Z24hipExtModuleLaunchKernel",
    "_Z24hipHccModuleLaunchKernel",
)

VENDOR_LIBRARIES = (
    *("libcuda", "libcudart", "libcupti", "libnvrtc", "libnvJitLink", "libnvblas", "libnvidia"),
    *("libamdhip64", "libamd_comgr", "libhiprtc", "libhsa", "libhsakmt", "libMIOpen"),
    *("libnccl", "librccl"),
)
"""A version follows these in a file's name, or in a wheel that bundles them a hash."""

VENDOR_FAMILIES = (
    *(f"lib{vendor}{library}" for vendor in ("cu", "hip", "roc") for library in _MATH),
    *("librocprofiler", "libroctracer", "libhazard_"),
)
"""Each starts the names of several libraries."""

_GPU_FUNCTION = re.compile(f"({'|'.join(CAMEL_CASE_PREFIXES)})[A-Z]|{'|'.join(OTHER_PREFIXES)}")


def is_gpu_name(function: str) -> bool:
    return bool(_GPU_FUNCTION.match(function))


def is_vendor_library(path: str) -> bool:
    """Whether the file belongs to CUDA, to ROCm or to hazard-trace, and not to the program."""
    stem = re.split("[.-]", os.path.basename(path))[0]
    return stem in VENDOR_LIBRARIES or stem.startswith(VENDOR_FAMILIES)
