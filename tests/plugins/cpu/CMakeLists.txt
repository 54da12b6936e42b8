if(TARGET tenon_cpu_threads)
  tenon_add_test(cpu_threads_test
    SOURCES processors_test.cpp thread_pool_test.cpp LIBRARIES tenon_cpu_threads)
endif()
