# Boost.Beast is slow to compile, so only this target sees it.
file(GLOB http_sources CONFIGURE_DEPENDS http/*.cpp)
add_library(tenon_http OBJECT ${http_sources})
target_include_directories(tenon_http PUBLIC .)
target_include_directories(tenon_http SYSTEM PRIVATE ${TENON_BEAST_INCLUDE})
target_compile_options(tenon_http PRIVATE -O1)
target_link_libraries(tenon_http PUBLIC Threads::Threads)

file(GLOB_RECURSE server_sources CONFIGURE_DEPENDS server/*.cpp)
add_library(tenon_server OBJECT ${server_sources})
tenon_embed(tenon_server server/page/page.html server/page/page.css server/page/page.js)
target_compile_options(tenon_server PRIVATE -O1)
target_link_libraries(tenon_server PRIVATE tenon_http Tenon::models nlohmann_json::nlohmann_json)

file(GLOB sources CONFIGURE_DEPENDS *.cpp chat/*.cpp commands/*.cpp hub/*.cpp)
add_executable(tenon-program ${sources})
target_compile_options(tenon-program PRIVATE -O1)
# Unoptimized, GCC 15 turns on its library's assertions, whose messages name the builder's folders.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS "-O0;-D_GLIBCXX_NO_ASSERTIONS")
target_include_directories(tenon-program PRIVATE .)
target_include_directories(tenon-program SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
target_link_libraries(tenon-program PRIVATE
  tenon_http tenon_server Tenon::models tenon_crypto CLI11::CLI11 nlohmann_json::nlohmann_json
  PkgConfig::edit ${CMAKE_DL_LIBS})
target_link_options(tenon-program PRIVATE -static-libstdc++ -static-libgcc)
# libcurl is opened late, from where the build found it.
get_filename_component(curl_folder "${CURL_LIBRARIES}" DIRECTORY)
set_target_properties(tenon-program PROPERTIES OUTPUT_NAME tenon BUILD_RPATH "${curl_folder}")
