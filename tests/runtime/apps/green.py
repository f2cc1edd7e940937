"""Takes the library, and when to patch: before prefixwatch is imported, or after its first call."""

import sys


def patch():
    if sys.argv[1] == "gevent":
        from gevent import monkey

        monkey.patch_all(ssl=False)
    else:
        import eventlet

        eventlet.monkey_patch()


if sys.argv[2] == "before":
    patch()
from talk import talk  # noqa: E402

first = talk()
if sys.argv[2] == "after":
    # Under eventlet, any thread that is running when the process is patched ends with a KeyError.
    import threading

    for thread in threading.enumerate()[1:]:
        thread.join()
    patch()
import logging  # noqa: E402
import threading  # noqa: E402
import time  # noqa: E402


class Handler(logging.Handler):
    """Like a handler with a socket of the hub's, it works only on the hub's thread."""

    def emit(self, record):
        if threading.get_native_id() != main_thread:
            print("logged off the hub", flush=True)


def count_stalls():
    while True:
        before = time.monotonic()
        time.sleep(0.02)
        stalls.append(time.monotonic() - before)


main_thread, stalls = threading.get_native_id(), []
logging.getLogger("prefixwatch").addHandler(Handler())
print(first, flush=True)
input()  # The test locks the store.
threading.Thread(target=count_stalls, daemon=True).start()
answer = talk()
del stalls[:]
time.sleep(4)
print(answer, "stalled" if max(stalls) > 1.5 else "ran", flush=True)
input()  # The test frees it.
print(talk(), flush=True)
time.sleep(60)
