file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(tenon SHARED ${sources})
add_library(Tenon::tenon ALIAS tenon)
target_include_directories(tenon PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" PRIVATE src)
target_compile_features(tenon INTERFACE cxx_std_20)
set_target_properties(tenon PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR})
# These are compiled from their headers, so that libtenon needs nothing but libc.
target_include_directories(tenon SYSTEM PRIVATE
  ${TENON_BOOST_INCLUDE} ${TENON_SPDLOG_INCLUDE} ${TENON_TOML_INCLUDE})
target_compile_definitions(tenon PRIVATE BOOST_DLL_USE_STD_FS FMT_HEADER_ONLY)
if(NOT EXISTS "${TENON_SPDLOG_INCLUDE}/spdlog/fmt/bundled/format.h")
  target_compile_definitions(tenon PRIVATE SPDLOG_FMT_EXTERNAL)
endif()
target_link_libraries(tenon PUBLIC Tenon::abi PRIVATE Tenon::sdk Threads::Threads ${CMAKE_DL_LIBS})
tenon_seal_library(tenon "${PROJECT_SOURCE_DIR}/cmake/exports.map")

# GCC 12 takes the move of a small_vector for a read past its inline storage.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 15)
  target_compile_options(tenon PRIVATE -Wno-stringop-overread)
endif()
