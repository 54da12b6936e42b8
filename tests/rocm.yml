# HIP's runtime and compiler, which the tests build the HIP plugin's kernels with, a disassembler for
# them, and the CUDA headers that only HIP's NVIDIA platform includes.
name: tenon-rocm
channels:
  - conda-forge
dependencies:
  - hip-runtime-amd=6.3.3
  - rocm-device-libs=6.4.3
  - llvm-tools-19
  - cuda-version=13.0
  - cuda-crt-dev_linux-64
