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
PANELS = {panel["title"]: panel for top in DASHBOARD["panels"] for panel in top.get("panels", [top])}
RULES = {
    rule.get("record") or rule["alert"]: rule
    for group in yaml.safe_load((ROOT / "grafana" / "rules" / "prefixwatch.yaml").read_text())["groups"]
    for rule in group["rules"]
}
STALE = None
"""The value that marks the end of a series."""


def seconds_in(duration):
    return int(duration[:-1]) * {"s": 1, "m": 60, "h": 3600}[duration[-1]]


def expanded(panel, span, target=0):
    """A panel's query with nothing filtered out, for a range of `span` seconds."""
    variables = {"$__rate_interval_ms": 240_000, "$__rate_interval": "4m", "$__range_s": span, "$__range": f"{span}s"}
    expression = panel["targets"][target]["expr"].replace("$window", "10m")
    for name, value in variables.items():
        expression = expression.replace(name, str(value))
    return re.sub(r'"\$\w+"', '".*"', expression)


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

    def run_rules(self, times):
        """Store what the rules would have at these past times. Returns each alert that fired, with its labels."""
        fired = set()
        for name, rule in RULES.items():
            found = self.values_by_time(rule["expr"], times)
            added = {("__name__", name)}
            if "alert" in rule:
                waits = range(0, seconds_in(rule["for"]) + 1, times.step)
                found = {
                    time: {each: 1 for each in found[time] if all(each in found.get(time - wait, ()) for wait in waits)}
                    for time in times
                }
                fired |= {(name, *sorted(value for _, value in each)) for values in found.values() for each in values}
                added = {("__name__", "ALERTS"), ("alertname", name), ("alertstate", "firing")}
            if label_sets := {labels for values in found.values() for labels in values}:
                self.write({each | added: [(t, found[t].get(each, STALE)) for t in times] for each in label_sets})
        return fired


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
        "--web.user-assets=site",
        # So that samples of any age can be written, in any order of series.
        "--storage.tsdb.min-block-duration=10y",
        "--storage.tsdb.max-block-duration=10y",
    ]
    with running([program, *options], cwd=folder, stderr=subprocess.DEVNULL):
        eventually(lambda: get(f"http://127.0.0.1:{port}/-/ready"), 60)
        yield Prometheus(f"http://127.0.0.1:{port}")
