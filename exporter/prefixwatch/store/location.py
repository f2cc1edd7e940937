"""Where the store is, and the key that goes with it."""

import os
import re
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from prefixwatch.errors import StoreError

_SQLITE_URL = re.compile(r"sqlite(?:\+\w+)?://(?:/(?P<path>[^?]*)(?:\?.*)?)?")
# Each part that is ever shown has a narrow alphabet, so that a misplaced password matches none of them.
_POSTGRES_URL = re.compile(
    r"""postgres(?:ql)?(?:\+\w+)?://
    (?P<rest>
        (?:(?P<user>[\w.%@+-]*) (?P<password>:[^@]*)? @)?
        (?P<place> (?:\[[\w:.%]+\]|[\w.%-]*) (?::\d{1,5})? (?:/[\w.%$-]*)? )
        (?P<query>\?.*)?
    )""",
    re.VERBOSE,
)
_ROOTED_PATH = re.compile(r"[/\\~]|\.\.?[/\\]|[A-Za-z]:[/\\]")
# Taken for a file's name, a mistyped secret would be put on disk and in the log. "cG9zdGdyZX" is "postgres" in base64.
_SECRET_IN_ANY_PATH = re.compile(r"[\x00-\x1f]|://|..:.*@|(?:password|pwd)\W?\s*[=:]", re.IGNORECASE)
_SECRET_IN_A_BARE_PATH = re.compile(r"""[:=@;{}"'$*]|^cG9zdGdyZX""")


class Location:
    """A SQLite file or a PostgreSQL database. It prints without its password, and no error quotes the setting."""

    def __init__(self, setting: str = "") -> None:
        self.path: Path | None = None
        self.url = ""
        """For SQLAlchemy, if the store is PostgreSQL. It holds the password."""
        setting = setting.strip()
        if (url := _POSTGRES_URL.fullmatch(setting)) and not (url["password"] and "@" in (url["query"] or "")):
            self.url = f"postgresql+psycopg://{url['rest']}"
            login = f"{url['user']}{':***' if url['password'] else ''}@" if url["user"] else ""
            self._name = f"postgresql://{login}{url['place']}"
        else:
            url = _SQLITE_URL.fullmatch(setting)
            self.path = _path(unquote(url["path"] or "") if url else setting)
            self._name = str(self.path)

    def __str__(self) -> str:
        return self._name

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


def _path(setting: str) -> Path:
    if _SECRET_IN_ANY_PATH.search(setting) or (
        _SECRET_IN_A_BARE_PATH.search(setting) and not _ROOTED_PATH.match(setting)
    ):
        raise StoreError(
            "PREFIXWATCH_STORE is neither a SQLite file's path nor a PostgreSQL URL. It isn't shown, since it may hold "
            "a password. Write postgresql://user:password@host:port/database, with the password percent-encoded (@ as "
            "%40), or a path that starts with / or ./."
        )
    try:
        if setting:
            return Path(setting).expanduser().absolute()
        from platformdirs import user_data_path  # Slow to load, and most services name their store.

        return user_data_path("prefixwatch") / "store.db"
    except (RuntimeError, OSError) as error:
        raise StoreError(f"Can't place the store: {error} Set PREFIXWATCH_STORE to a full path.") from None
