if(TARGET tenon_cuda_kernels)
  tenon_add_test(cuda_tests SOURCES compile_test.cpp plan_test.cpp program_test.cpp requests.cpp
    LIBRARIES tenon_cuda_kernels)
endif()
