"""Makes calls while it is imported, which a pre-fork server does in its master."""

from talk import talk
from web import wsgi

__all__ = ["wsgi"]

talk()
