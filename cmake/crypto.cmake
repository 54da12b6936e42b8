# SHA-256 and SHA-1 from OpenSSL's libcrypto, for downloads and the conformance suite.
#
# The static library is preferred. A shared one would travel with an install, where the system's
# libcurl would load it in place of its own. The hashes' own functions, which OpenSSL 3 calls
# deprecated, link a few kilobytes of it, where its EVP interface links megabytes.
find_path(TENON_CRYPTO_INCLUDE openssl/sha.h REQUIRED)
find_library(TENON_CRYPTO NAMES libcrypto.a crypto REQUIRED)
add_library(tenon_crypto INTERFACE)
target_include_directories(tenon_crypto SYSTEM INTERFACE "${TENON_CRYPTO_INCLUDE}")
target_compile_definitions(tenon_crypto INTERFACE OPENSSL_SUPPRESS_DEPRECATED)
target_link_libraries(tenon_crypto INTERFACE "${TENON_CRYPTO}")
