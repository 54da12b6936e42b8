if(TARGET tenon_cuda_kernels)
  tenon_add_test(cuda_tests SOURCES compile_test.cpp plan_test.cpp program_test.cpp requests.cpp
    LIBRARIES tenon_cuda_kernels)

  set(sources context.cpp driver.cpp kernel.cpp memory.cpp queue.cpp)
  list(TRANSFORM sources PREPEND "${PROJECT_SOURCE_DIR}/plugins/cuda/driver/")
  tenon_add_test(cuda_driver_tests SOURCES driver_test.cpp ${sources} LIBRARIES tenon_cuda_kernels)
endif()
