find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(text_libraries REQUIRED IMPORTED_TARGET libpcre2-8 libutf8proc)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(tenon-models SHARED ${sources})
add_library(Tenon::models ALIAS tenon-models)
target_include_directories(tenon-models PUBLIC include PRIVATE src)
target_link_libraries(tenon-models
  PUBLIC Tenon::tenon PRIVATE nlohmann_json::nlohmann_json PkgConfig::text_libraries)
tenon_seal_library(tenon-models "${PROJECT_SOURCE_DIR}/cmake/exports.map")
