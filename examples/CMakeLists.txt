set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

foreach(example graph generate custom_kernel)
  add_executable(example_${example} ${example}.cpp)
  target_link_libraries(example_${example} PRIVATE Tenon::models)
  set_target_properties(example_${example} PROPERTIES OUTPUT_NAME ${example})
endforeach()
target_link_libraries(example_custom_kernel PRIVATE Tenon::sdk)
