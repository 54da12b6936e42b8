# The software Vulkan driver and the layers that the tests run on, and the dispatch libraries that
# NVIDIA's Vulkan driver needs, for the bundle. Debian's PoCL is the one that can share a process.
name: tenon-drivers
channels:
  - conda-forge
dependencies:
  - mesa-lavapipe
  - vulkan-validation-layers
  - libegl
  - libglvnd
