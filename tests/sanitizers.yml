# The compiler of `./dev sanitize` and `./dev fuzz`, with libFuzzer and the sanitizers' runtimes.
name: tenon-sanitizers
channels:
  - conda-forge
dependencies:
  - clangxx=22
  - compiler-rt=22
  - llvm-tools=22  # the symbolizer
