# XGrammar, which is compiled into libtenon-models. pip fetches its source package, unless
# TENON_XGRAMMAR_SOURCE names an unpacked one.
set(xgrammar_version 0.2.9)
set(xgrammar_sha256 87b466bca2475e29bb0323abc62c6c33cbcbcff47e5fb800a3e2099ac9620b90)

function(tenon_fetch_xgrammar folder)
  set(work "${folder}-download")
  file(REMOVE_RECURSE "${work}")
  file(WRITE "${work}/wanted.txt" "xgrammar==${xgrammar_version} --hash=sha256:${xgrammar_sha256}\n")
  # While pip builds a wheel, these variables hide pip itself.
  execute_process(
    COMMAND "${CMAKE_COMMAND}" -E env --unset=PYTHONPATH --unset=PYTHONNOUSERSITE "${TENON_PIP}"
      download --quiet --no-deps --no-binary xgrammar --require-hashes --requirement wanted.txt
    WORKING_DIRECTORY "${work}" RESULT_VARIABLE failed OUTPUT_VARIABLE said ERROR_VARIABLE said)
  if(failed)
    message(FATAL_ERROR "pip cannot fetch XGrammar ${xgrammar_version}. Without a network, set "
      "TENON_XGRAMMAR_SOURCE to its unpacked source package.\n${said}")
  endif()
  file(ARCHIVE_EXTRACT INPUT "${work}/xgrammar-${xgrammar_version}.tar.gz" DESTINATION "${work}")
  file(RENAME "${work}/xgrammar-${xgrammar_version}" "${folder}")
  file(REMOVE_RECURSE "${work}")
endfunction()

if(TENON_XGRAMMAR_SOURCE)
  set(xgrammar "${TENON_XGRAMMAR_SOURCE}")
else()
  set(xgrammar "${PROJECT_BINARY_DIR}/xgrammar-${xgrammar_version}")
  if(NOT EXISTS "${xgrammar}")
    tenon_fetch_xgrammar("${xgrammar}")
  endif()
endif()
if(EXISTS "${xgrammar}/PKG-INFO")
  file(STRINGS "${xgrammar}/PKG-INFO" xgrammar_found REGEX "^Version: " LIMIT_COUNT 1)
endif()
if(NOT xgrammar_found STREQUAL "Version: ${xgrammar_version}")
  message(FATAL_ERROR "${xgrammar} is not the source package of XGrammar ${xgrammar_version}")
endif()

add_library(tenon_xgrammar_headers INTERFACE)
target_include_directories(tenon_xgrammar_headers SYSTEM INTERFACE "${xgrammar}/include"
  "${xgrammar}/cpp" "${xgrammar}/3rdparty/picojson" "${xgrammar}/3rdparty/dlpack/include")
target_compile_definitions(tenon_xgrammar_headers INTERFACE XGRAMMAR_LOG_CUSTOMIZE=1
  XGRAMMAR_ENABLE_CPPTRACE=0 XGRAMMAR_ENABLE_INTERNAL_CHECK=0)

function(tenon_add_xgrammar_part name)
  list(TRANSFORM ARGN REPLACE ".+" "${xgrammar}/cpp/\\0.cc" OUTPUT_VARIABLE sources)
  add_library(${name} OBJECT ${sources})
  target_link_libraries(${name} PRIVATE tenon_xgrammar_headers)
  target_compile_options(${name} PRIVATE -w -ffunction-sections)
  set_target_properties(${name} PROPERTIES CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON EXPORT_COMPILE_COMMANDS OFF)
endfunction()

# The matcher runs for each token, and the rest once for each grammar. The converters of schemas,
# Lark and structural tags are left out, since Tenon writes its own grammars.
tenon_add_xgrammar_part(tenon_xgrammar_matcher grammar_compiler grammar_matcher compiled_grammar)
tenon_add_xgrammar_part(tenon_xgrammar_grammars fsm fsm_builder grammar grammar_builder
  grammar_functor grammar_parser grammar_printer regex_converter suffix_automata tokenizer_info
  config testing support/recursion_guard)
target_compile_options(tenon_xgrammar_grammars PRIVATE $<$<CONFIG:Release>:-Og>)

# The parser gains one call, for models/src/constraints/deadline.hpp.
file(READ "${xgrammar}/cpp/earley_parser.cc" parser)
string(REGEX REPLACE "bool EarleyParser::Advance\\([^{]*{" "void CheckDeadline(); \\0 CheckDeadline();"
  parser "${parser}")
file(CONFIGURE OUTPUT earley_parser.cc CONTENT "@parser@" @ONLY)
target_sources(tenon_xgrammar_matcher PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/earley_parser.cc")

# picojson's licence is the comment that opens its header.
file(READ "${xgrammar}/3rdparty/picojson/picojson.h" picojson LIMIT 4096)
string(FIND "${picojson}" "#pragma once" picojson_notice_end)
string(SUBSTRING "${picojson}" 0 ${picojson_notice_end} picojson_notice)
file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/LICENSE.picojson" "${picojson_notice}")
install(FILES "${xgrammar}/LICENSE" "${xgrammar}/NOTICE" "${CMAKE_CURRENT_BINARY_DIR}/LICENSE.picojson"
  DESTINATION share/doc/tenon/xgrammar COMPONENT core)
install(FILES "${xgrammar}/3rdparty/dlpack/LICENSE" RENAME LICENSE.dlpack
  DESTINATION share/doc/tenon/xgrammar COMPONENT core)
