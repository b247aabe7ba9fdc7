"""Runs one rank's script and its exit handlers, and then leaves without Python's shutdown.

Gloo's threads can outlive destroy_process_group. One that frees its last work during that shutdown
asks for Python's lock, and the process aborts.
"""

import atexit
import os
import runpy
import sys

del sys.argv[0]
sys.path[0] = os.path.dirname(sys.argv[0])
runpy.run_path(sys.argv[0], run_name="__main__")
atexit._run_exitfuncs()
sys.stdout.flush()
sys.stderr.flush()
os._exit(0)
