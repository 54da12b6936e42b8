tenon_add_test(sdk_tests SOURCES expression_test.cpp library_test.cpp pci_test.cpp
  program_test.cpp request_test.cpp LIBRARIES Tenon::sdk ${CMAKE_DL_LIBS})

add_executable(emit_sample emit_sample.cpp)
target_link_libraries(emit_sample PRIVATE Tenon::sdk)
target_compile_options(emit_sample PRIVATE -O0)
