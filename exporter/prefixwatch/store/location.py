"""Where the store is, and the key that goes with it."""

import os
import re
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from prefixwatch.errors import StoreError

# Taken for a file's name, a mistyped URL or a libpq string would put its password on disk and in the log.
_MEANT_AS_A_URL = re.compile(r"^postgres\w*:|\b(?:host|password|dbname)=")


class Location:
    """A SQLite file or a PostgreSQL database. It prints without its password."""

    def __init__(self, setting: str = "") -> None:
        self.path: Path | None = None
        if "://" in setting or _MEANT_AS_A_URL.search(setting):
            self.url = _parse(setting)
            setting = self.url.database or ""
            if self.url.get_backend_name() != "sqlite":
                return
        try:
            self.path = Path(setting).expanduser().absolute() if setting else user_data_path("prefixwatch") / "store.db"
        except (RuntimeError, OSError) as error:
            raise StoreError(f"Can't place the store: {error} Set PREFIXWATCH_STORE to a full path.") from None
        self.url = URL.create("sqlite", database=str(self.path))

    def __str__(self) -> str:
        return str(self.path or self.url.set(drivername="postgresql", query={}).render_as_string())

    @property
    def key_file(self) -> Path | None:
        return self.path and self.path.with_name(f"{self.path.name}.key")

    def key(self, configured: str, *, create: bool = True) -> bytes:
        """The configured key, or else the one beside the SQLite file, which is made along with a new store."""
        if configured:
            return os.fsencode(configured)
        if self.path is None or self.key_file is None:
            raise StoreError(
                "A PostgreSQL store needs PREFIXWATCH_KEY, with the same value on every host. "
                "Make one with `openssl rand -hex 32`."
            )
        try:
            # In this order: whoever makes a store makes its key first.
            is_new = not (self.path.exists() and self.path.stat().st_size)
            if create and is_new and not self.key_file.exists():
                self.save_key(secrets.token_hex(32).encode())
            if key := self.key_file.read_bytes().strip():
                return key
            raise StoreError(f"The key file {self.key_file} is empty. Restore it, or set PREFIXWATCH_KEY.")
        except FileNotFoundError:
            raise StoreError(
                f"{self.path} has no key file beside it. Restore {self.key_file.name}, set PREFIXWATCH_KEY to the key "
                "that wrote the store, or choose another PREFIXWATCH_STORE."
            ) from None
        except OSError as error:
            raise StoreError(
                f"Can't use the key file {self.key_file}: {error.strerror}. Set PREFIXWATCH_STORE to a writable place."
            ) from None

    def save_key(self, key: bytes) -> None:
        """The file appears whole or not at all, and the first of several processes wins."""
        assert self.key_file
        self.key_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=self.key_file.parent, prefix=".key") as draft:
            draft.write(key + b"\n")
            draft.flush()
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, self.key_file)


def _parse(setting: str) -> URL:
    try:
        url = make_url(setting)
    except (ArgumentError, ValueError):
        raise StoreError("PREFIXWATCH_STORE is neither a file's path nor a database URL.") from None
    if "@" in (url.host or "") + (url.database or "") and url.password:
        raise StoreError("The password in PREFIXWATCH_STORE must be percent-encoded: write @ as %40.")
    backend = url.get_backend_name()
    if backend in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if backend != "sqlite":
        raise StoreError(f"The store is SQLite or PostgreSQL, and PREFIXWATCH_STORE names {backend}.")
    return url
