if(TARGET tenon_cuda_kernels)
  tenon_add_test(cuda_tests SOURCES compile_test.cpp plan_test.cpp program_test.cpp requests.cpp
    LIBRARIES tenon_cuda_kernels)
  tenon_add_test(cuda_driver_tests SOURCES driver_test.cpp LIBRARIES tenon_cuda_driver)
  tenon_add_test(cuda_device_tests SOURCES device_test.cpp LIBRARIES tenon_cuda_driver)
  set_tests_properties(cuda_device_tests PROPERTIES SKIP_REGULAR_EXPRESSION "\\[  SKIPPED \\]")

  # The plugin finds NVRTC from its own place, which these programs do not share.
  get_property(nvrtc_folder TARGET tenon_cuda PROPERTY TENON_NVRTC_FOLDER)
  set_tests_properties(cuda_tests cuda_driver_tests cuda_device_tests PROPERTIES
    ENVIRONMENT_MODIFICATION "LD_LIBRARY_PATH=path_list_append:${nvrtc_folder}")

  add_subdirectory(emulator)
endif()
