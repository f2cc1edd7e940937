import base64
from pathlib import Path

import pytest
from sqlalchemy import make_url

from prefixwatch.errors import StoreError
from prefixwatch.store.location import Location

URL = "postgresql://app:MARKER@db/prefixwatch"


@pytest.mark.parametrize(
    "setting",
    [
        "Host=db;Username=app;Password=MARKER",
        "Server=db; User Id=app; Pwd=MARKER;",
        "host=db user=app password=MARKER",
        "/var/run/postgresql password=MARKER",
        "app:MARKER@db/prefixwatch",
        "app/MARKER@db",
        "//app:MARKER@db/prefixwatch",
        "app:MARKER@tcp(db:5432)/prefixwatch",
        "db:5432:prefixwatch:app:MARKER",
        '{"username": "app", "password": "MARKER"}',
        "{'user': 'app', 'secret': 'MARKER'}",
        "user: app\npassword: MARKER",
        "jdbc:postgresql://db/prefixwatch?password=MARKER",
        f'"{URL}"',
        f"DATABASE_URL={URL}",
        f"psql {URL}",
        f"sqlite:///{URL}",
        base64.b64encode(URL.encode()).decode(),
        "${DATABASE_URL}",
        "arn:aws:secretsmanager:us-east-1:1:secret:MARKER",
        "mysql://app:MARKER@db/prefixwatch",
        "postgresql:/app:MARKER@db/prefixwatch",
        "postgresql//app:MARKER@db/prefixwatch",
        "postgresql://app:MARKER/prefixwatch",
        "postgresql://app;MARKER@db/prefixwatch",
        "postgresql://app:x@MARKER@db/prefixwatch",
        "postgresql://app:x@MARKER?y@db/prefixwatch",
        "postgresql://db/prefixwatch;password=MARKER",
        "postgresql://db/prefixwatch&password=MARKER",
    ],
)
def test_a_mistyped_store_is_refused_and_not_quoted(setting):
    with pytest.raises(StoreError, match="neither a SQLite file's path nor a PostgreSQL URL") as refusal:
        Location(setting)
    assert "MARKER" not in str(refusal.value)


@pytest.mark.parametrize(
    ("setting", "path"),
    [
        ("my data/store.db", "my data/store.db"),
        ("/home/ann@corp/env=prod/12:30.db", "/home/ann@corp/env=prod/12:30.db"),
        ("./a=b.db", "a=b.db"),
        ("~/store.db\n", "~/store.db"),
        ("sqlite:///store.db", "store.db"),
        ("sqlite:////data/store.db?timeout=1", "/data/store.db"),
    ],
)
def test_paths(setting, path):
    assert Location(setting).path == Path(path).expanduser().absolute()


@pytest.mark.parametrize(
    ("setting", "shown", "password"),
    [
        (URL, "app:***@db/prefixwatch", "MARKER"),
        ("postgres://app@azure:a/b%40c?@[::1]:5432/x?sslmode=require", "app@azure:***@[::1]:5432/x", "a/b@c?"),
        ("postgresql+asyncpg:///x?host=/run/postgresql&password=MARKER", "/x", None),
    ],
)
def test_urls(setting, shown, password):
    location = Location(setting)
    assert (str(location), make_url(location.url).password) == (f"postgresql://{shown}", password)
