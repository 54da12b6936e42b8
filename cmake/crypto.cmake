# SHA-256 and SHA-1 from OpenSSL's libcrypto, for downloads and the conformance suite.
#
# The hashes' own functions, which OpenSSL 3 calls deprecated, link a few kilobytes of the static
# library, where its EVP interface links megabytes.
add_library(tenon_crypto INTERFACE)
target_include_directories(tenon_crypto SYSTEM INTERFACE "${TENON_CRYPTO_INCLUDE}")
target_compile_definitions(tenon_crypto INTERFACE OPENSSL_SUPPRESS_DEPRECATED)
target_link_libraries(tenon_crypto INTERFACE "${TENON_CRYPTO}")
