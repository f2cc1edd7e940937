import io
import tarfile
import zipfile

import pytest

from support.captures import check, lines, refusal, saved
from support.traffic import Traffic


@pytest.fixture
def upload(visit, tmp_path):
    def upload(data, name="traffic.jsonl"):
        page = visit(tmp_path / "store.db", "capture")
        page.app.file_uploader[0].set_value([(name, data, "application/octet-stream")])
        return page.redraw()

    return upload


def clean(turns=3):
    return lines(Traffic(entries=[]).turns(turns).captured)


def zipped():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("traffic.jsonl", clean())
    return data.getvalue()


def tarred():
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        (member := tarfile.TarInfo("traffic.jsonl")).size = len(content := clean())
        archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def test_every_page_says_that_an_upload_was_only_partly_read(upload):
    page = upload(clean()[:-40])
    for name in ("capture", "overview", "readiness", "conversation", "findings"):
        assert "Only part of this upload could be read" in page.go(name).text
        assert "Nothing to fix" not in page.text
    assert "No finding in what could be read" in page.text


def test_a_whole_upload_has_nothing_to_fix_and_the_limit_says_what_to_do(upload):
    page = upload(clean())
    assert "A file over 200 MB is left out. Gzip it, or run prefixwatch check FILE" in page.text
    assert "Nothing to fix" in page.go("findings").text
    assert "Only part" not in page.text


@pytest.mark.parametrize(("name", "make"), [("logs.zip", zipped), ("logs.tar.gz", tarred)])
def test_an_archive_is_to_be_unpacked(upload, tmp_path, name, make):
    message = f"{name}: this is an archive, and only gzip is opened. Unpack it"
    assert message in upload(make(), name).text
    assert message in refusal(saved(tmp_path, make(), name))


def test_a_single_request_asks_for_the_earlier_ones(upload, tmp_path):
    text = upload(data := lines([Traffic().turns(3).body])).text
    assert "Add the earlier requests of its conversation" in check(saved(tmp_path, data)).stdout
    assert "Add the earlier requests of its conversation" in text
    assert "Nothing to fix" not in text


def test_a_partly_read_upload_is_not_simply_ready(upload):
    whole = b"".join(clean(2) for _ in range(21))
    assert "ready in what was read" in upload(whole[:-40]).go("readiness").text
    assert "ready in what was read" not in upload(whole).go("readiness").text
