tenon_add_test(sdk_tests SOURCES expression_test.cpp program_test.cpp request_test.cpp
  LIBRARIES Tenon::sdk)
