# find_package(Tenon) gives Tenon::tenon, and Tenon::models for language models and ONNX.
include("${CMAKE_CURRENT_LIST_DIR}/TenonTargets.cmake")
