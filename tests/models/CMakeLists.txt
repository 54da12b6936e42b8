tenon_add_test(models_tests SOURCES chat_test.cpp sampler_test.cpp LIBRARIES Tenon::models)

# The library hides what this calls, so it is linked from the library's own objects.
add_executable(replies_driver replies_driver.cpp $<TARGET_OBJECTS:tenon-models>)
get_target_property(models_libraries tenon-models LINK_LIBRARIES)
target_link_libraries(replies_driver PRIVATE ${models_libraries})
target_include_directories(replies_driver PRIVATE "${PROJECT_SOURCE_DIR}/models/src")
target_compile_options(replies_driver PRIVATE -O0)

set(sampling batch_sampler.cpp cube.cpp kernels.cpp pick.cpp)
list(TRANSFORM sampling PREPEND "${PROJECT_SOURCE_DIR}/models/src/sampling/")
tenon_add_test(sampling_device_tests SOURCES picks_test.cpp ${sampling}
  LIBRARIES Tenon::tenon Tenon::sdk)
target_include_directories(sampling_device_tests PRIVATE "${PROJECT_SOURCE_DIR}/models/src")
target_compile_options(sampling_device_tests PRIVATE -O1)

set(scheduling pool.cpp prefix_cache.cpp scheduler.cpp)
list(TRANSFORM scheduling PREPEND "${PROJECT_SOURCE_DIR}/models/src/engine/")
tenon_add_test(scheduler_tests SOURCES scheduler_test.cpp ${scheduling} LIBRARIES Tenon::models)
target_include_directories(scheduler_tests PRIVATE "${PROJECT_SOURCE_DIR}/models/src")
target_compile_options(scheduler_tests PRIVATE -O1)
