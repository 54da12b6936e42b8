if(NOT TARGET tenon_opencl_kernels)
  return()
endif()

add_library(opencl_layer STATIC layer.cpp)
target_link_libraries(opencl_layer PUBLIC tenon_opencl_kernels)
target_compile_options(opencl_layer PUBLIC -O0)
tenon_add_test(opencl_tests SOURCES driver_test.cpp plan_test.cpp
  LIBRARIES opencl_layer tenon_opencl_driver)

add_executable(opencl_write_sources write_sources.cpp)
target_link_libraries(opencl_write_sources PRIVATE opencl_layer)

tenon_add_test(opencl_device_tests SOURCES device_test.cpp LIBRARIES Tenon::tenon)
add_dependencies(opencl_device_tests tenon_opencl tenon_cpu)
set_tests_properties(opencl_device_tests PROPERTIES SKIP_REGULAR_EXPRESSION "\\[  SKIPPED \\]")
