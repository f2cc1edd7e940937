"""prefixwatch attached to this process, with everything that it puts out at hand."""

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from prometheus_client import CollectorRegistry

import prefixwatch
from prefixwatch.insights.report import build_report
from prefixwatch.store.queries import Filter, Queries

MODEL = "claude-fable-5-1"
ENFORCING_MODEL = "claude-fable-5-2"
DROP_BLOCK = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}


def report_of(store, **where):
    return build_report(Queries.open(str(store)), Filter(**where), None)


def first_edits(breaks):
    return [(each.first_edit.cause, each.first_edit.path) for each in breaks]


class Watch:
    def __init__(self, store, sampler=None):
        self.store = store
        self.registry = CollectorRegistry()
        self.provider = TracerProvider(sampler, shutdown_on_exit=False)
        self._spans = InMemorySpanExporter()
        self.provider.add_span_processor(SimpleSpanProcessor(self._spans))

    def start(self, **settings):
        prefixwatch.instrument(store=self.store, registry=self.registry, tracer_provider=self.provider, **settings)
        return self

    def report(self, **where):
        assert prefixwatch.flush()
        return report_of(self.store, **where)

    @property
    def spans(self):
        prefixwatch.flush()
        return [span for span in self._spans.get_finished_spans() if span.name == "prefixwatch.observe"]

    @property
    def verdicts(self):
        return [span.attributes["prefixwatch.verdict"] for span in self.spans]

    def metric(self, name, **labels):
        prefixwatch.flush()
        samples = [sample for family in self.registry.collect() for sample in family.samples]
        return sum(s.value for s in samples if s.name == f"prefixwatch_{name}" and labels.items() <= s.labels.items())

    def assert_all_accounted_for(self, made):
        assert self.metric("observations_total") == made
        assert self.metric("observations_stored_total") + self.metric("observations_dropped_total") == made


class Chat:
    """An application that appends properly. Tests edit `system` or `messages` between turns."""

    def __init__(self, client, model=MODEL, **options):
        self.client, self.options = client, {"model": model, "max_tokens": 1024, "system": "Be brief."} | options
        self.messages = [{"role": "user", "content": "Hello."}]

    def request(self, **options):
        return self.options | {"messages": self.messages} | options

    def turn(self, **options):
        return self.append(self.client.messages.create(**self.request(**options)))

    def turns(self, number, **options):
        for _ in range(number):
            self.turn(**options)
        return self

    def append(self, message):
        self.messages.append({"role": "assistant", "content": [block.to_dict() for block in message.content]})
        self.messages.append({"role": "user", "content": f"Question {len(self.messages)}."})
        return message

    def break_once(self, **options):
        """Three requests: no thinking, clean, and a break at system.0."""
        self.turns(2, **options).turn(system="Be kind.", **options)
        return self

    def strip_thinking(self, keep=lambda block: False):
        for message in self.messages[1::2]:
            message["content"] = [block for block in message["content"] if block["type"] != "thinking" or keep(block)]
