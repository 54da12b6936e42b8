# The reference sees the ABI's headers and none of the SDK's code: it links without it.
file(GLOB reference_sources CONFIGURE_DEPENDS reference/*.cpp)
add_library(tenon_reference STATIC ${reference_sources})
target_include_directories(tenon_reference PUBLIC .)
target_link_libraries(tenon_reference PUBLIC Tenon::abi)
target_compile_options(tenon_reference PRIVATE -ffp-contract=off)

# The harness uses the SDK only to put requests together.
file(GLOB harness_sources CONFIGURE_DEPENDS harness/*.cpp)
file(GLOB generator_sources CONFIGURE_DEPENDS generated/*.cpp models/*.cpp)
file(GLOB case_sources CONFIGURE_DEPENDS cases/*.cpp runner/*.cpp)
add_library(tenon_harness OBJECT ${harness_sources})
target_link_libraries(tenon_harness PUBLIC
  tenon_reference Tenon::sdk tenon_crypto GTest::gtest Threads::Threads ${CMAKE_DL_LIBS})
add_library(tenon_generators OBJECT ${generator_sources})
target_compile_options(tenon_generators PRIVATE -O1)
target_link_libraries(tenon_generators PUBLIC tenon_harness)
# The loops that measure the processor reach its peak only with these options.
file(GLOB speed_sources CONFIGURE_DEPENDS speed/*.cpp)
add_library(tenon_speed OBJECT ${speed_sources})
target_compile_options(tenon_speed PRIVATE -O2 -ffp-contract=fast)
target_link_libraries(tenon_speed PUBLIC tenon_harness)
add_executable(tenon-conformance ${case_sources})
tenon_embed(tenon-conformance runner/page.css)
target_compile_options(tenon-conformance PRIVATE -O0)
target_link_libraries(tenon-conformance PRIVATE
  tenon_harness tenon_generators tenon_speed CLI11::CLI11 nlohmann_json::nlohmann_json)
