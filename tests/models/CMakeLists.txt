tenon_add_test(models_tests SOURCES chat_test.cpp sampler_test.cpp LIBRARIES Tenon::models)

# The library hides what this calls, so it is linked from the library's own objects.
add_executable(replies_driver replies_driver.cpp $<TARGET_OBJECTS:tenon-models>)
get_target_property(models_libraries tenon-models LINK_LIBRARIES)
target_link_libraries(replies_driver PRIVATE ${models_libraries})
target_include_directories(replies_driver PRIVATE "${PROJECT_SOURCE_DIR}/models/src")
target_compile_options(replies_driver PRIVATE -O0)
