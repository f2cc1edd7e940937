"""prefixwatch and another instrumentor, in the order given. Prints the names of the spans."""

import importlib
import json
import sys

import anthropic
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import prefixwatch

spans, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(spans))
trace.set_tracer_provider(provider)
for name in sys.argv[1:]:
    prefixwatch.instrument() if name == "prefixwatch" else importlib.import_module(
        name
    ).AnthropicInstrumentor().instrument()

client = anthropic.Anthropic()
request = {"model": "claude-fable-5-1", "max_tokens": 1024, "messages": [{"role": "user", "content": "One?"}]}
reply = client.messages.create(**request, system="Be brief.")
request["messages"] += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": "Two?"}]
list(client.messages.create(**request, system="Be brief.", stream=True))
with client.messages.stream(**request, system="Be kind.") as stream:
    assert "".join(stream.text_stream)
prefixwatch.flush()
print(json.dumps([[span.name, span.instrumentation_scope.name] for span in spans.get_finished_spans()]))
