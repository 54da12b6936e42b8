"""Pins every size, offset, signature and enum value of the plugin ABI.

Until the first release, running this file as a program writes the snapshot anew.
"""

import re
import subprocess
import tempfile
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[2] / "sdk/include"
SNAPSHOT = Path(__file__).with_name("abi_snapshot.txt")


def statements():
    headers = "".join(header.read_text() for header in sorted(INCLUDE.glob("tenon/abi/*.h")))
    headers = re.sub(r"/\*.*?\*/", "", headers, flags=re.DOTALL)
    for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", headers, flags=re.DOTALL):
        yield f'printf("{name}: %zu bytes\\n", sizeof({name}));'
        for declaration in filter(None, (" ".join(part.split()) for part in body.split(";"))):
            member = (
                re.search(r"\(\*(\w+)\)", declaration)
                or re.search(r"(\w+)(\[\d+\])?$", declaration)
            )[1]
            yield f'printf("  %3zu {declaration}\\n", offsetof({name}, {member}));'
    constants = re.findall(r"(TENON_\w+) =", headers) + re.findall(
        r"#define (TENON_\w+) (?:\d|offsetof)", headers
    )
    for name in constants:
        yield f'printf("{name} = %lld\\n", (long long){name});'
    for name in re.findall(r'#define (TENON_\w+) "', headers):
        yield f'printf("{name} = %s\\n", {name});'


def describe():
    source = (
        "#include <stdio.h>\n#include <tenon/plugin.h>\nint main(void) {\n"
        + "\n".join(statements())
        + "\n}\n"
    )
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "describe"
        subprocess.run(
            ["gcc", "-std=c99", f"-I{INCLUDE}", "-x", "c", "-", "-o", program],
            input=source,
            text=True,
            check=True,
        )
        return subprocess.check_output([program], text=True)


def test_the_abi_is_as_its_snapshot():
    assert describe().splitlines() == SNAPSHOT.read_text().splitlines()


if __name__ == "__main__":
    SNAPSHOT.write_text(describe())
