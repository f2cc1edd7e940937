"""What `instrument()` loads, and who has the last word on whether a process is observed."""

from support.programs import python


def test_instrument_loads_no_client_and_starts_no_thread(tmp_path):
    app = """
        import os, sys, prefixwatch
        exit = os._exit
        prefixwatch.instrument()
        print({"anthropic", "botocore", "ctypes"} & sys.modules.keys(), len(sys._current_frames()), os._exit is exit)
    """
    assert python(app, PREFIXWATCH_STORE=tmp_path / "store.db").stdout == "set() 1 True\n"


def test_frames_is_an_attribute_that_loads_on_first_use():
    app = """
        import sys, prefixwatch
        print("pandas" in sys.modules, callable(prefixwatch.frames.breaks), hasattr(prefixwatch, "other"))
    """
    assert python(app).stdout == "False True False\n"


def test_a_later_import_does_not_undo_uninstrument():
    app = """
        import prefixwatch
        from prefixwatch.taps import autoload, in_process
        autoload.instrument_when_needed()
        import httpx2
        print(in_process.session is not None)
        prefixwatch.uninstrument()
        import botocore.client
        print(in_process.session is not None)
    """
    assert python(app).stdout.split() == ["True", "False"]
