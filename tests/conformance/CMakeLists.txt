add_subdirectory("${PROJECT_SOURCE_DIR}/sdk/examples/tiny" tiny)

# These two stay out of the folder of correct plugins, which tests give to the runtime's loader.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/faulty")
tenon_add_plugin(next_major future.c)
tenon_add_plugin(faulty
  faulty/candidates.cpp faulty/device.cpp faulty/extensions.cpp faulty/launch.cpp
  faulty/operands.cpp faulty/plugin.cpp faulty/queues.cpp faulty/results.cpp
  faulty/combinations.cpp faulty/counting.cpp faulty/programs.cpp)
target_link_libraries(tenon_faulty PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(tenon_faulty PRIVATE -O0)

find_package(Python3 3.8 COMPONENTS Interpreter)
if(NOT Python3_FOUND)
  message(NOTICE "The conformance suite's own tests are left out: Python was not found")
  return()
endif()

set(paths
  "TENON_TEST_CONFORMANCE=$<TARGET_FILE:tenon-conformance>"
  "TENON_TEST_REFERENCE=$<TARGET_FILE:tenon_reference>"
  "TENON_TEST_EXAMPLE=$<TARGET_FILE:tenon_example>"
  "TENON_TEST_FAULTY=$<TARGET_FILE:tenon_faulty>"
  "TENON_TEST_FUTURE=$<TARGET_FILE:tenon_next_major>"
  "TENON_TEST_TINY=$<TARGET_FILE:tenon_tiny>"
  "TENON_TEST_C_COMPILER=${CMAKE_C_COMPILER}"
  "TENON_TEST_NM=${CMAKE_NM}")
if(TARGET tenon_cpu)
  list(APPEND paths "TENON_TEST_CPU=$<TARGET_FILE:tenon_cpu>")
endif()
if(TARGET tenon-program)
  list(APPEND paths "TENON_TEST_PROGRAM=$<TARGET_FILE:tenon-program>")
endif()

foreach(part faults generated reference reports tiny)
  add_test(NAME conformance_${part}_test COMMAND Python3::Interpreter -B -m unittest -v ${part}_test
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(conformance_${part}_test PROPERTIES ENVIRONMENT "${paths}")
endforeach()
