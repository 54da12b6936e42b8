"""Fuzzes each target in turn. Its corpus, its log and what it finds stay in BUILD/fuzz/TARGET."""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
from fuzz_seeds import SEEDS, write_seeds


def fuzz(build, target, seconds):
    folder = build / "fuzz" / target
    with open(folder / "log", "w") as log:
        done = subprocess.run(
            [
                build / "tests/bin/tenon-fuzz",
                folder / "corpus",
                f"-artifact_prefix={folder}/",
                f"-max_total_time={seconds}",
                "-timeout=20",
                "-rss_limit_mb=2048",
                "-malloc_limit_mb=200",
                "-max_len=32768",
                "-len_control=100",
            ],
            env=os.environ | {"TENON_FUZZ_TARGET": target},
            stderr=log,
        )
    last = (folder / "log").read_text(errors="replace").splitlines()[-1]
    print(
        f"{target}: {last if done.returncode == 0 else f'a finding: see {folder}/log'}", flush=True
    )
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("targets", nargs="*", choices=list(SEEDS))
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    targets = options.targets or list(SEEDS)
    for target in targets:
        if not (options.build / "fuzz" / target / "corpus").exists():
            write_seeds(target, options.build / "fuzz" / target)
    with ThreadPoolExecutor(options.jobs) as pool:
        clean = list(pool.map(lambda each: fuzz(options.build, each, options.seconds), targets))
    sys.exit(0 if all(clean) else 1)


if __name__ == "__main__":
    main()
