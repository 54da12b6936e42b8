set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/bin")

# tenon_add_test(NAME SOURCES files... LIBRARIES targets...) makes one GoogleTest program.
function(tenon_add_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gtest_main Threads::Threads)
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  target_compile_options(${name} PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/plugins")
add_subdirectory("${PROJECT_SOURCE_DIR}/sdk/examples/example" example)
if(TARGET tenon_opencl)
  add_subdirectory("${PROJECT_SOURCE_DIR}/sdk/examples/gpu" example_gpu)
endif()

foreach(part sdk plugins/cpu plugins/cuda plugins/hip plugins/vulkan plugins/opencl core models
    conformance fuzz)
  add_subdirectory(${part})
endforeach()

# Each file of python/ is a test, run by the interpreter that TENON_TEST_PYTHON names.
file(GLOB python_tests CONFIGURE_DEPENDS python/test_*.py)
foreach(file IN LISTS python_tests)
  get_filename_component(name "${file}" NAME_WE)
  add_test(NAME ${name} COMMAND sh -c
    "exec \"\${TENON_TEST_PYTHON:-python3}\" -m pytest -q -rs -p no:cacheprovider \"$0\"" "${file}")
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "TENON_TEST_BUILD=${PROJECT_BINARY_DIR}"
    SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in")
endforeach()
