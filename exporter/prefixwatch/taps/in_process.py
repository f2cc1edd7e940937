"""What the taps inside an application share."""

import time

from opentelemetry.trace import SpanContext

from prefixwatch.model.exchange import Exchange, Labels
from prefixwatch.process import process_name, program_name
from prefixwatch.runtime.observer import Observer
from prefixwatch.taps import scope
from prefixwatch.taps.beta import BetaPolicy
from prefixwatch.taps.callsite import call_site


class Session:
    """From `instrument()` to `uninstrument()`."""

    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.beta = BetaPolicy(observer.settings.beta_header)

    def begin(self, url: str, model: str, parent: SpanContext | None) -> Exchange:
        """Note what only the caller's thread knows."""
        self.observer.start()  # Now, so that a stream which is still open at exit is flushed.
        labels: Labels | None = scope.current.get()
        return Exchange(
            url=url,
            model=model,
            started=time.time(),
            labels=labels.over(self.observer.labels) if labels else self.observer.labels,
            client=program_name(),
            call_site=call_site(skip=4),  # This, two constructors of a `Call`, and the tap that made it.
            process=process_name(),
            parent_span=parent,
        )


session: Session | None = None
"""Without one, a tap that is still in place does nothing."""
