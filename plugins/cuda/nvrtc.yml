# NVRTC for drivers of CUDA 12, which load no code from the toolchain's NVRTC 13.
name: tenon-nvrtc
channels:
  - conda-forge
dependencies:
  - cuda-nvrtc=12.9
