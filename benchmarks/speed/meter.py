"""Runs a command, and prints its seconds and the peak bytes of its largest process.

A child's peak starts at its parent's. So the parent is this small process, and not the benchmark.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    began = time.monotonic()
    code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
    seconds, peak = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(seconds, 1024 * peak)
    sys.exit(code)
