"""As gevent advises: patched before anything else is imported, so with --preload it is the master that is patched."""

from gevent import monkey

monkey.patch_all()

from web import wsgi  # noqa: E402, F401
