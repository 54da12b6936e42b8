file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(tenon-program ${sources})
target_compile_options(tenon-program PRIVATE -O1)
# Unoptimized, GCC 15 turns on its library's assertions, whose messages name the builder's folders.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS "-O0;-D_GLIBCXX_NO_ASSERTIONS")
target_include_directories(tenon-program PRIVATE .)
target_include_directories(tenon-program SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
target_link_libraries(tenon-program PRIVATE
  Tenon::models tenon_crypto CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::edit
  ${CMAKE_DL_LIBS})
target_link_options(tenon-program PRIVATE -static-libstdc++ -static-libgcc)
# libcurl is opened late, from where the build found it.
get_filename_component(curl_folder "${CURL_LIBRARIES}" DIRECTORY)
set_target_properties(tenon-program PROPERTIES OUTPUT_NAME tenon BUILD_RPATH "${curl_folder}")
