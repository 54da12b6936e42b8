if(TARGET tenon_vulkan)
  tenon_add_test(vulkan_tests SOURCES cost_test.cpp hazards_test.cpp plan_test.cpp
    LIBRARIES tenon_vulkan_kernels)
  tenon_add_test(vulkan_device_tests SOURCES device_test.cpp LIBRARIES Tenon::tenon)
  add_dependencies(vulkan_device_tests tenon_vulkan tenon_cpu)
  tenon_add_test(vulkan_driver_tests SOURCES driver_test.cpp vendors_test.cpp
    LIBRARIES tenon_vulkan_driver)
  set_tests_properties(vulkan_device_tests vulkan_driver_tests PROPERTIES
    SKIP_REGULAR_EXPRESSION "\\[  SKIPPED \\]")
endif()
