"""Runs clang-tidy over every file of a build, on all cores: tidy.py CLANG_TIDY BUILD [TEXT].

With TEXT, only over the files whose paths hold it.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def system_folders(compiler: str) -> list[str]:
    """Where the build's compiler finds the C and C++ libraries, which clang cannot guess."""
    probe = [compiler, "-xc++", "-E", "-v", os.devnull]
    lines = subprocess.run(probe, capture_output=True, text=True, check=True).stderr.splitlines()
    start = lines.index("#include <...> search starts here:") + 1
    folders = [Path(line.strip()) for line in lines[start : lines.index("End of search list.")]]
    # The compiler's own folder holds intrinsics that only it can parse.
    return [
        str(folder)
        for folder in folders
        if not (folder / "stdatomic.h").exists() or "++" in folder.name
    ]


def main() -> int:
    tidy, build, *wanted = sys.argv[1:]
    entries = json.loads((Path(build) / "compile_commands.json").read_text())
    files = sorted({e["file"] for e in entries if not wanted or wanted[0] in e["file"]})
    cache = (Path(build) / "CMakeCache.txt").read_text().splitlines()
    compiler = next(line for line in cache if line.startswith("CMAKE_CXX_COMPILER:")).split("=", 1)[
        1
    ]
    extra = ["-nostdlibinc", "-Wno-everything"]
    extra += [f"-idirafter{folder}" for folder in system_folders(compiler)]

    def check(file: str) -> bool:
        command = [tidy, "--quiet", "-p", build, *(f"--extra-arg={word}" for word in extra), file]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            print(done.stdout or done.stderr, end="", flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failed = list(pool.map(check, files)).count(False)
    print(f"clang-tidy: {len(files)} files, {failed} with findings")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
