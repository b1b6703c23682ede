"""Sends numbered logs, spans and data points with OpenTelemetry's SDK, in each of its three protocols at once.

Arguments: ENDPOINT ROUNDS SIZE. Each round of each protocol is one request for each signal, which the SDK retries.
"""

import importlib
import math
import sys
from concurrent.futures import ThreadPoolExecutor

from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.metrics import Counter, Histogram, MeterProvider, _Gauge
from opentelemetry.sdk.metrics.export import AggregationTemporality, PeriodicExportingMetricReader
from opentelemetry.sdk.metrics.view import ExponentialBucketHistogramAggregation, View
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

endpoint, rounds, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
NEVER = 3_600_000


def exporter(protocol, module, name, path, **options):
    url = endpoint if protocol == "proto.grpc" else endpoint + path
    made = getattr(importlib.import_module(f"opentelemetry.exporter.otlp.{protocol}.{module}"), name)
    return made(endpoint=url, timeout=120, **options)


def prepare(protocol):
    resource = Resource.create({"service.name": protocol})
    logs, traces = LoggerProvider(resource), TracerProvider(resource=resource)
    log_exporter = exporter(protocol, "_log_exporter", "OTLPLogExporter", "/v1/logs")
    logs.add_log_record_processor(BatchLogRecordProcessor(log_exporter, schedule_delay_millis=NEVER))
    span_exporter = exporter(protocol, "trace_exporter", "OTLPSpanExporter", "/v1/traces")
    traces.add_span_processor(BatchSpanProcessor(span_exporter, schedule_delay_millis=NEVER))
    deltas = dict.fromkeys([Counter, Histogram, _Gauge], AggregationTemporality.DELTA)
    reader = PeriodicExportingMetricReader(
        exporter(protocol, "metric_exporter", "OTLPMetricExporter", "/v1/metrics", preferred_temporality=deltas),
        export_interval_millis=math.inf,
    )
    exponential = View(instrument_name="exponential", aggregation=ExponentialBucketHistogramAggregation())
    return logs, traces, MeterProvider([reader], resource, views=[exponential])


def send(providers):
    logs, traces, metrics = providers
    logger, tracer, meter = logs.get_logger("test"), traces.get_tracer("test"), metrics.get_meter("test")
    instruments = [
        meter.create_counter("sum").add,
        meter.create_gauge("gauge").set,
        meter.create_histogram("histogram").record,
        meter.create_histogram("exponential").record,
    ]
    for n in range(rounds * size):
        with tracer.start_as_current_span("work", attributes={"n": n}):
            logger.emit(body="done", attributes={"n": n})
            instruments[n % len(instruments)](1, {"n": n})
        if (n + 1) % size == 0:
            for provider in providers:
                provider.force_flush(NEVER)


with ThreadPoolExecutor() as pool:
    list(pool.map(send, [prepare(protocol) for protocol in ["proto.grpc", "proto.http", "json.http"]]))
