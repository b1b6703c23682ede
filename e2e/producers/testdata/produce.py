"""Uses confluent-kafka as a program would.

The arguments are a function's name, the daemon's address and that function's own.
"""

import sys
import time

from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import api_pb2


def producer(addr, **more):
    return Producer(
        {"bootstrap.servers": addr, "enable.idempotence": True, "reconnect.backoff.max.ms": 100, "log_level": 2} | more
    )


def count(addr, total, codec):
    failures = []
    p = producer(addr, **{"compression.codec": codec, "batch.num.messages": 50, "linger.ms": 1})
    for n in range(int(total)):
        p.produce("python-" + codec, str(n), on_delivery=lambda error, _: error and failures.append(error))
        if n % 20 == 0:
            p.poll(0)
            time.sleep(0.002)
    assert p.flush(120) == 0 and not failures, failures


def refused(addr):
    """The batches behind a refused one must still arrive, each once."""
    p = producer(addr, **{"batch.num.messages": 1})
    for n in ["0", '"x"', "1", "2", '"y"', "3"]:
        p.produce("typed", f'{{"value":{n}}}', on_delivery=lambda error, _: error and print(error.name()))
    assert p.flush(60) == 0


def unsupported(addr):
    try:
        producer(addr, **{"transactional.id": "x"}).init_transactions(60)
    except KafkaException as e:
        print(e.args[0].str())
    consumer = Consumer({"bootstrap.servers": addr, "group.id": "g"})
    consumer.subscribe(["typed"])
    print(consumer.poll(60).error().str())


def serialize(addr, registry):
    client, p = SchemaRegistryClient({"url": registry}), producer(addr)
    avro = AvroSerializer(
        client,
        """{"type": "record", "name": "M", "fields": [{"name": "name", "type": "string"},
            {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}}]}""",
    )
    p.produce("methods", avro({"name": "avro", "at": 1000}, SerializationContext("a", MessageField.VALUE)))
    proto = ProtobufSerializer(api_pb2.Mixin, client)
    p.produce("methods", proto(api_pb2.Mixin(name="protobuf", root="/"), SerializationContext("b", MessageField.VALUE)))
    assert p.flush(60) == 0


globals()[sys.argv[1]](*sys.argv[2:])
