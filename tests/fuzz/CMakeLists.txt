# Without libFuzzer, the program only replays files.
add_executable(tenon-fuzz main.cpp cache.cpp chat.cpp files.cpp ir.cpp onnx_changes.cpp
  "${PROJECT_SOURCE_DIR}/host/npy.cpp"
  "${PROJECT_SOURCE_DIR}/core/src/support/binary_cache.cpp")
target_include_directories(tenon-fuzz PRIVATE
  "${PROJECT_SOURCE_DIR}/host" "${PROJECT_SOURCE_DIR}/core/src")
target_link_libraries(tenon-fuzz PRIVATE Tenon::models Tenon::sdk tenon_onnx_schema)
add_dependencies(tenon-fuzz tenon_cpu)
if(TENON_FUZZING)
  target_compile_definitions(tenon-fuzz PRIVATE TENON_FUZZING)
  # A shared C++ runtime would be loaded before the sanitizer's, which must come first.
  target_link_options(tenon-fuzz PRIVATE -fsanitize=fuzzer -static-libstdc++)
  foreach(target tenon-fuzz tenon_sdk tenon tenon_answers tenon_jinja tenon_onnx tenon-models)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
else()
  target_compile_options(tenon-fuzz PRIVATE -O0)
endif()
