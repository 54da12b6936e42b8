# Writes the text of SOURCE to TARGET as a raw string literal.
file(READ "${SOURCE}" text)
file(WRITE "${TARGET}" "R\"tenon_embedded(${text})tenon_embedded\"\n")
