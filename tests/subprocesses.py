"""Run a script in an interpreter of its own."""

import os
import subprocess
import sys


def output_of(script, **environment):
    """What the script prints or, if it fails, its traceback."""
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=60,
    )
    return done.stdout.strip() if done.returncode == 0 else done.stderr
