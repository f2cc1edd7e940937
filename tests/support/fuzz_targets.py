"""What must hold for any bytes. Shared by the property tests and the fuzzer."""

import io
from functools import cache

from prefixwatch.analysis.analyzer import Analyzer
from prefixwatch.captures.reader import Source, load_captures
from prefixwatch.model.exchange import Exchange, Labels
from prefixwatch.runtime.loader import Loader
from prefixwatch.store.rows import rows_of
from prefixwatch.telemetry.samples import samples_of
from prefixwatch.wire import rejections

_REQUEST = b'{"messages": [{"role": "assistant", "content": [{"type": "thinking", "signature": "s"}]}]}'
_REPLY = b'{"content": [{"type": "thinking", "signature": "s"}]}'


def _observed(*exchanges):
    analyzer = Analyzer(b"key", keep_text=True)
    batch = analyzer.analyse(analyzer.parse(exchanges))
    assert rows_of(batch, 0).observations == len(exchanges)
    assert all(label.isprintable() for sample in samples_of(batch) for label in sample.labels)


def stream(data):
    _observed(
        *(
            Exchange(url=url, request=_REQUEST, status=200, response=data)
            for url in ("/v1/messages", "/model/m/converse")
        )
    )


def error(data):
    _observed(Exchange(url="/v1/messages", request=_REQUEST, status=400, response=data))
    assert not (rejections.corruption(data) and rejections.prefix_rejection(data))


def request(data):
    """Each half is a request, and the second may replay what the first produced."""
    first, _, second = data.partition(b"\n")
    for url in ("/v1/messages", "/model/m/converse"):
        _observed(*(Exchange(url=url, request=body, status=200, response=_REPLY) for body in (first, second)))


def capture(data):
    loader = _loader()
    problems, _ = load_captures(loader, [Source("file", lambda: io.BytesIO(data))], Labels())
    assert all(problem.message.startswith("file") for problem in problems)
    loader.unusable.clear()


_loader = cache(Loader.temporary)
TARGETS = {target.__name__: target for target in (stream, error, request, capture)}
