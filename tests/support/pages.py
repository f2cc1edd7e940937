"""The app's script, with no browser."""

import re
from html import unescape
from pathlib import Path

from streamlit.testing.v1 import AppTest
from streamlit.util import calc_hash

import prefixwatch_dashboard


def text_in(markup):
    return unescape(re.sub("<[^>]*>", "", markup))


class Page:
    """One browser tab."""

    def __init__(self):
        self.app = AppTest.from_file(Path(prefixwatch_dashboard.__file__).with_name("app.py"), default_timeout=120)

    def go(self, page, **parameters):
        self.app.query_params = parameters
        self.app._page_hash = calc_hash(page)  # AppTest can switch only to a page that is a file.
        return self.redraw()

    def redraw(self):
        assert not self.app.run().exception
        return self

    @property
    def markup(self):
        return "\n".join(each.proto.body for each in self.app.get("html") if "pw-root" in each.proto.body[:30])

    @property
    def text(self):
        return text_in(self.markup) + "\n".join(each.value for each in self.app.code)

    @property
    def downloads(self):
        return [each.proto.id.partition("-download-")[2] for each in self.app.get("download_button")]
