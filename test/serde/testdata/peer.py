"""The other side of TestPython: confluent-kafka's serializers, on real topics.

peer.py BROKERS REGISTRY produce|consume FRAMINGS AVRO_TOPIC JSON_TOPIC PROTOBUF_TOPIC

It produces the sample order, naming its schema by a prefix and, if FRAMINGS is 2, again by a header.
Or it consumes one record from each topic, and fails unless that is the sample.
"""

import datetime
import pathlib
import subprocess
import sys
import tempfile

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
    prefix_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

HERE = pathlib.Path(__file__).parent
brokers, url, action, framings, *topics = sys.argv[1:]
registry = SchemaRegistryClient({"url": url})

with tempfile.TemporaryDirectory() as generated:
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", f"--python_out={generated}"]
    subprocess.run([*protoc, "shop/money.proto", "shop/order.proto"], cwd=HERE.parent, check=True)
    sys.path.insert(0, generated)
    from shop.order_pb2 import Order

fields = {
    "id": "o-1",
    "total": {"cents": 2**53 + 1, "currency": "EUR"},
    "lines": [{"sku": "tea", "count": 2}, {"sku": "cup", "count": -1}],
    "note": "für Zoë ☕",
    "labels": {"via": "web"},
}
placed = datetime.datetime(2023, 11, 14, 22, 13, 20, 123000, datetime.timezone.utc)
samples = [{**fields, "placed": placed}, {**fields, "placed": "2023-11-14T22:13:20.123Z"}, Order(**fields, placed=placed)]


def order_schema(kind, extension, reference):
    money = Schema((HERE / f"money.{extension}").read_text(), kind)
    registry.register_schema(reference, money)
    return Schema((HERE / f"order.{extension}").read_text(), kind, [SchemaReference(reference, reference, 1)])


def produce():
    producer = Producer({"bootstrap.servers": brokers})
    failures = []
    for framing in (prefix_schema_id_serializer, header_schema_id_serializer)[: int(framings)]:
        # The test's registry tells a schema's GUID to a lookup, but not to a registration.
        registry.clear_caches()
        conf = {"schema.id.serializer": framing, "auto.register.schemas": framing is prefix_schema_id_serializer}
        serializers = [
            AvroSerializer(registry, order_schema("AVRO", "avsc", "shop.Money"), conf=conf),
            JSONSerializer(order_schema("JSON", "json", "money.json"), registry, conf=conf),
            ProtobufSerializer(Order, registry, conf=conf),
        ]
        for topic, serialize, sample in zip(topics, serializers, samples, strict=True):
            headers = []
            value = serialize(sample, SerializationContext(topic, MessageField.VALUE, headers))
            producer.produce(topic, value, headers=headers, on_delivery=lambda error, _: error and failures.append(error))
    if producer.flush(60) or failures:
        sys.exit(f"not delivered: {failures}")


def consume():
    deserializers = [
        AvroDeserializer(registry),
        JSONDeserializer(None, schema_registry_client=registry),
        ProtobufDeserializer(Order, schema_registry_client=registry),
    ]
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": topics[0], "enable.auto.commit": False})
    for topic, deserialize, sample in zip(topics, deserializers, samples, strict=True):
        consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        record = consumer.poll(60)
        if record is None or record.error():
            sys.exit(f"{topic}: no record: {record and record.error()}")
        got = deserialize(record.value(), SerializationContext(topic, MessageField.VALUE, record.headers()))
        if got != sample:
            sys.exit(f"{topic}: got {got}, want {sample}")
    consumer.close()


{"produce": produce, "consume": consume}[action]()
