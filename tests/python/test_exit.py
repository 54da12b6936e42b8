"""Processes that use Tenon end cleanly, and libtenon can be loaded and unloaded."""

import os
from concurrent.futures import ThreadPoolExecutor

from programs import BUILD, DEVICE, output

PROGRAM = BUILD / "tests/bin/load_and_exit"
LIBRARY = BUILD / "lib/libtenon.so.1"


def test_200_processes_exit_with_0_whether_or_not_they_clean_up():
    def run(number):
        return output(LIBRARY, DEVICE, 1, "leave" if number % 2 else "release", program=PROGRAM)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        assert set(pool.map(run, range(200))) == {"1 rounds\n"}


def test_the_library_loads_and_unloads_100_times():
    assert output(LIBRARY, DEVICE, 100, "release", program=PROGRAM) == "100 rounds\n"
