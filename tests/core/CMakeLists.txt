# Plugins that the loader must turn down, must accept though they are old, or must tell apart.
foreach(kind NEWER UNRESOLVED INCOMPLETE FOREIGN OLDER FIRST SECOND)
  string(TOLOWER ${kind} name)
  add_library(tenon_${name} MODULE odd_plugin.c)
  target_compile_definitions(tenon_${name} PRIVATE ${kind} NAME="${name}")
  target_link_libraries(tenon_${name} PRIVATE Tenon::abi ${CMAKE_DL_LIBS})
  list(APPEND odd_plugins tenon_${name})
endforeach()

tenon_add_plugin(mock mock_plugin.cpp)
set_target_properties(tenon_mock PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/mock")
target_compile_options(tenon_mock PRIVATE -O1)

add_library(tenon_failing MODULE failing_plugin.cpp)
target_link_libraries(tenon_failing PRIVATE Tenon::abi ${CMAKE_DL_LIBS})
set_target_properties(tenon_failing PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/failing")

# Plugins that take no symbol: over the CPU plugin, over it as ABI 1.0, and over the example.
function(add_fixed_plugin name donor minor)
  set(folder "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/fixed")
  add_library(tenon_${name} MODULE fixed_plugin.cpp)
  target_compile_definitions(tenon_${name} PRIVATE NAME="${name}" MINOR=${minor}
    DONOR="$<PATH:RELATIVE_PATH,$<TARGET_FILE:${donor}>,${folder}>")
  target_link_libraries(tenon_${name} PRIVATE Tenon::abi ${CMAKE_DL_LIBS})
  set_target_properties(tenon_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${folder}")
  add_dependencies(tenon_${name} ${donor})
endfunction()
add_fixed_plugin(fixed tenon_cpu TENON_ABI_MINOR)
add_fixed_plugin(fixed_old tenon_cpu 0)
add_fixed_plugin(fixed_base tenon_example TENON_ABI_MINOR)

add_executable(load_and_exit load_and_exit.c)
target_include_directories(load_and_exit PRIVATE $<TARGET_PROPERTY:tenon,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(load_and_exit PRIVATE ${CMAKE_DL_LIBS})

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
tenon_add_test(core_tests SOURCES ${sources} "${PROJECT_SOURCE_DIR}/core/src/tuning/space.cpp"
  "${PROJECT_SOURCE_DIR}/core/src/support/binary_cache.cpp"
  LIBRARIES Tenon::tenon Tenon::sdk ${CMAKE_DL_LIBS})
target_include_directories(core_tests PRIVATE "${PROJECT_SOURCE_DIR}/core/src")
add_dependencies(core_tests tenon_failing tenon_mock tenon_cpu tenon_example load_and_exit ${odd_plugins}
  tenon_fixed tenon_fixed_old tenon_fixed_base)
