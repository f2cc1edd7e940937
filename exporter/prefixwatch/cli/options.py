"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Store = Annotated[
    str | None, Option(metavar="PATH|URL", help="The store. By default PREFIXWATCH_STORE, or the user's own.")
]
Record = Annotated[
    Path | None, Option(metavar="FILE", help="Also add the traffic, with its text, to this capture, for `check`.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Send the requests without asking first.")]
Host = Annotated[str, Option(help="The address to listen on.")]
Port = Annotated[int, Option(min=0, max=65_535, help="The port to listen on.")]

IntegrationLabel = Annotated[str | None, Option(metavar="NAME", help="The integration to record.")]
AccountLabel = Annotated[str | None, Option(metavar="NAME", help="The account to record.")]
ReleaseLabel = Annotated[str | None, Option(metavar="NAME", help="The release to record.")]
