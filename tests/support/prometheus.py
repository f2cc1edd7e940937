"""A real Prometheus, and the shipped dashboard and rules to ask it."""

import json
import re
import struct
import subprocess
import urllib.request
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.parse import urlencode

import yaml

from support.programs import ROOT, eventually, free_port, get, need, running

DASHBOARD = json.loads((ROOT / "grafana" / "dashboards" / "prefixwatch.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}
RULES = {
    rule.get("record") or rule["alert"]: rule
    for group in yaml.safe_load((ROOT / "grafana" / "rules" / "prefixwatch.yaml").read_text())["groups"]
    for rule in group["rules"]
}
STALE = None
"""The value that marks the end of a series."""


def seconds_in(duration):
    return int(duration[:-1]) * {"s": 1, "m": 60, "h": 3600}[duration[-1]]


def step_of(panel, span):
    """Grafana's `$__interval`, but for its rounding, in a panel 1,000 pixels wide."""
    return max(seconds_in(panel["interval"]), span // panel.get("maxDataPoints", 1000))


def with_time_variables(expression, panel, span):
    """What Grafana's server fills in, for a range of `span` seconds."""
    step = step_of(panel, span)
    variables = {"$__interval_ms": step * 1000, "$__interval": f"{step}s", "$__range_s": span, "$__range": f"{span}s"}
    for name, value in variables.items():
        expression = expression.replace(name, str(value))
    return expression


def expanded(panel, span, target=0):
    """A panel's query with nothing filtered out."""
    return with_time_variables(re.sub(r'"\$\w+"', '".*"', panel["targets"][target]["expr"]), panel, span)


class Prometheus:
    def __init__(self, url):
        self.url = url

    def ask(self, endpoint, **parameters):
        try:
            with urllib.request.urlopen(f"{self.url}/api/v1/{endpoint}", urlencode(parameters).encode(), 120) as answer:
                return json.load(answer)["data"]
        except HTTPError as error:
            raise AssertionError(error.read().decode()) from None

    def values(self, expression, **time):
        """The value of each label set, as a frozenset of pairs."""
        result = self.ask("query", query=expression, **time)["result"]
        return {_labels(each): float(each["value"][1]) for each in result}

    def values_by_time(self, expression, times):
        found = {time: {} for time in times}
        for each in self.ask("query_range", query=expression, start=times[0], end=times[-1], step=times.step)["result"]:
            for time, value in each["values"]:
                found[time][_labels(each)] = float(value)
        return found

    def write(self, series):
        """Remote write: `series` maps each label set to its (seconds, value) pairs."""
        body = b"".join(_field(1, _time_series(labels, samples)) for labels, samples in series.items())
        # Snappy's format allows the whole body as one literal.
        packed = _varint(len(body)) + b"\xfc" + struct.pack("<I", len(body) - 1) + body
        headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "snappy"}
        urllib.request.urlopen(urllib.request.Request(f"{self.url}/api/v1/write", packed, headers), timeout=120).close()

    def record(self, name, times):
        """Store a recording rule's results for past times, as the server would have."""
        found = self.values_by_time(RULES[name]["expr"], times)
        label_sets = {labels for values in found.values() for labels in values}
        if label_sets:
            self.write(
                {each | {("__name__", name)}: [(t, found[t].get(each, STALE)) for t in times] for each in label_sets}
            )
        return found


def _labels(series):
    return frozenset((name, value) for name, value in series["metric"].items() if name != "__name__")


def _time_series(labels, samples):
    fields = [_field(1, _field(1, name.encode()) + _field(2, value.encode())) for name, value in sorted(labels)]
    for time, value in samples:
        number = struct.pack("<Q", 0x7FF0000000000002) if value is STALE else struct.pack("<d", value)
        fields.append(_field(2, b"\x09" + number + b"\x10" + _varint(int(time * 1000))))
    return b"".join(fields)


def _field(number, content):
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


@contextmanager
def prometheus(folder, **config):
    program, port = need("prometheus"), free_port()
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    options = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        f"--web.listen-address=127.0.0.1:{port}",
        "--web.enable-remote-write-receiver",
        "--enable-feature=exemplar-storage",
        # So that samples of any age can be written, in any order of series.
        "--storage.tsdb.min-block-duration=10y",
        "--storage.tsdb.max-block-duration=10y",
    ]
    with running([program, *options], cwd=folder, stderr=subprocess.DEVNULL):
        eventually(lambda: get(f"http://127.0.0.1:{port}/-/ready"), 60)
        yield Prometheus(f"http://127.0.0.1:{port}")
