"""Puts the in-process taps in place, and takes them away."""

import threading
from collections.abc import Callable
from importlib.util import find_spec

from wrapt import register_post_import_hook

from prefixwatch.logs import log
from prefixwatch.runtime.observer import Observer, unwatch_sigterm, watch_sigterm
from prefixwatch.taps import boto, in_process, sdk

_lock = threading.RLock()


def attach(make_observer: Callable[[], Observer]) -> None:
    with _lock:
        detach()
        observer = make_observer()
        in_process.session = in_process.Session(observer)
        if observer.settings.flush_on_sigterm:
            watch_sigterm()
        register_post_import_hook(boto.install, "botocore.client")
        if find_spec("anthropic"):
            sdk.install()
        elif not find_spec("botocore"):
            log.error("neither anthropic nor boto3 is installed, so nothing is observed")


def detach() -> None:
    with _lock:
        session, in_process.session = in_process.session, None
        if session:
            sdk.uninstall()
            unwatch_sigterm()
            session.observer.close()
