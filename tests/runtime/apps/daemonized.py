"""Prints the sizes of files that it never writes to. They get the descriptors that the daemon's context has closed."""

import os
import sys
import tempfile
import threading
import time

from daemon import DaemonContext
from talk import talk

talk()
while threading.active_count() > 1:
    time.sleep(0.1)
with DaemonContext(detach_process=False, stdout=sys.stdout, stderr=sys.stderr):
    files = [tempfile.mkstemp(dir=os.environ["HOME"])[0] for _ in range(8)]
    talk()
    time.sleep(2)
    print([os.fstat(file).st_size for file in files])
