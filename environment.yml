# The compiler and libraries that `./dev` builds with.
name: tenon
channels:
  - conda-forge
dependencies:
  - cxx-compiler
  - c-compiler
  # Newer ones mark programs as needing x86-64-v2.
  - sysroot_linux-64=2.28
  - cmake
  - ninja
  - ccache
  - pkg-config
  - libboost-headers
  - spdlog
  - tomlplusplus
  - gtest
  - libhwy
  - cli11
  - nlohmann_json
  - pcre2
  - libutf8proc
  - libcurl
  - libedit
  - openssl
  - protobuf-c
  - onnx  # for its schema
  - python=3.12
  - nanobind
  - cuda-version=13.0
  - cuda-nvrtc-dev
  - cuda-cudart-dev
  - cuda-driver-dev
  - libvulkan-headers
  - libvulkan-loader
  - shaderc
  - opencl-headers
