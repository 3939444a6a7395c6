"""Wall time and peak memory of a whole command."""

import os
import subprocess
import sys
import time


def measure_command(*arguments):
    """Run `subnyq` in a new process. Return its seconds and its peak memory in MB."""
    # A child inherits its parent's peak, so a small process stands between.
    line = [sys.executable, __file__, sys.executable, "-m", "subnyq", *map(str, arguments)]
    report = subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True).stdout
    return tuple(map(float, report.split()))


if __name__ == "__main__":
    start = time.perf_counter()
    child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    print(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)
    sys.exit(os.waitstatus_to_exitcode(status))
