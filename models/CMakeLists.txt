# protobuf's C runtime needs only libc, and registers no schema that an application's own copy of
# ONNX could clash with.
add_custom_command(OUTPUT onnx.pb-c.c onnx.pb-c.h
  COMMAND ${TENON_PROTOC} "--plugin=${TENON_PROTOC_C}" --c_out=. "-I${TENON_ONNX_SCHEMA}" onnx.proto
  DEPENDS "${TENON_ONNX_SCHEMA}/onnx.proto" VERBATIM)
add_library(tenon_onnx_schema OBJECT onnx.pb-c.c)
target_include_directories(tenon_onnx_schema SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(tenon_onnx_schema PUBLIC PkgConfig::protobuf)
set_target_properties(tenon_onnx_schema PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

set(text_folder "${CMAKE_CURRENT_SOURCE_DIR}/src/text")
add_custom_command(OUTPUT sentence_piece.pb-c.c sentence_piece.pb-c.h
  COMMAND ${TENON_PROTOC} "--plugin=${TENON_PROTOC_C}" --c_out=. "-I${text_folder}"
    sentence_piece.proto
  DEPENDS "${text_folder}/sentence_piece.proto" VERBATIM)
add_library(tenon_sentence_piece_schema OBJECT sentence_piece.pb-c.c)
target_include_directories(tenon_sentence_piece_schema SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(tenon_sentence_piece_schema PUBLIC PkgConfig::protobuf)
set_target_properties(tenon_sentence_piece_schema PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# It runs once for each model, where more optimizing gains nothing and is slow to compile.
file(GLOB_RECURSE importer CONFIGURE_DEPENDS src/onnx/*.cpp)
add_library(tenon_onnx OBJECT ${importer})
target_include_directories(tenon_onnx PRIVATE src)
target_link_libraries(tenon_onnx PRIVATE Tenon::tenon tenon_onnx_schema)
target_compile_options(tenon_onnx PRIVATE $<$<CONFIG:Release>:-Og>)
set_target_properties(tenon_onnx PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

# The same holds for what writes a request's grammar and reads its reply.
include("${PROJECT_SOURCE_DIR}/cmake/xgrammar.cmake")
file(GLOB answers CONFIGURE_DEPENDS src/constraints/*.cpp src/replies/*.cpp)
add_library(tenon_answers OBJECT ${answers})
target_include_directories(tenon_answers PRIVATE src)
target_link_libraries(tenon_answers PRIVATE Tenon::tenon tenon_xgrammar_headers
  nlohmann_json::nlohmann_json PkgConfig::utf8proc)
target_compile_options(tenon_answers PRIVATE $<$<CONFIG:Release>:-Og>)
set_target_properties(tenon_answers PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

file(GLOB jinja CONFIGURE_DEPENDS src/jinja/*.cpp)
add_library(tenon_jinja OBJECT ${jinja})
target_include_directories(tenon_jinja PRIVATE src)
target_link_libraries(tenon_jinja PRIVATE PkgConfig::utf8proc)
set_target_properties(tenon_jinja PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(REMOVE_ITEM sources ${importer} ${answers} ${jinja})
# Their loops pass over every weight of a model, and -O2 does not vectorize them.
set_source_files_properties(src/quantized/packed_codes.cpp src/quantized/repacking.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
add_library(tenon-models SHARED ${sources})
add_library(Tenon::models ALIAS tenon-models)
target_include_directories(tenon-models
  PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" PRIVATE src)
set_target_properties(tenon-models PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR} EXPORT_NAME models)
target_link_libraries(tenon-models
  PUBLIC Tenon::tenon
  PRIVATE tenon_jinja tenon_onnx tenon_onnx_schema nlohmann_json::nlohmann_json PkgConfig::pcre2
    PkgConfig::utf8proc)
target_link_libraries(tenon-models
  PRIVATE tenon_answers tenon_xgrammar_matcher tenon_xgrammar_grammars Threads::Threads)
target_link_libraries(tenon-models PRIVATE Tenon::sdk tenon_sentence_piece_schema)
tenon_seal_library(tenon-models "${PROJECT_SOURCE_DIR}/cmake/exports.map")
