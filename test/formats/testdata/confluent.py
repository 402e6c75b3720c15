"""Reads or writes Avro with Confluent's own serializers.

confluent.py read URL TOPIC [latest]   lines of hex in, one value a line out
confluent.py write URL TOPIC           a key and a value out, in hex
"""

import datetime
import decimal
import json
import sys
import uuid

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

mode, url, topic, *options = sys.argv[1:]
client = SchemaRegistryClient({"url": url})

if mode == "read":
    read = AvroDeserializer(client, conf={"use.latest.version": "latest" in options})
    for line in sys.stdin:
        event = read(bytes.fromhex(line), SerializationContext(topic, MessageField.VALUE))
        shown = [event["op"], event["source"]["table"], event["after"]]
        print(json.dumps(shown, default=lambda v: v.hex() if isinstance(v, bytes) else str(v), ensure_ascii=False))
else:
    fields = {
        "id": "long",
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2},
        "at": {"type": "long", "logicalType": "timestamp-micros"},
        "day": {"type": "int", "logicalType": "date"},
        "ref": {"type": "string", "logicalType": "uuid"},
        "tags": {"type": "map", "values": "int"},
        "note": ["null", "string"],
    }
    schema = {"type": "record", "name": "Quote", "fields": [{"name": n, "type": t} for n, t in fields.items()]}
    value = {
        "id": 2**63 - 1,
        "price": decimal.Decimal("-1234567890123456789012.30"),
        "at": datetime.datetime(2024, 2, 29, 12, 0, 0, 1, datetime.timezone.utc),
        "day": datetime.date(1969, 12, 31),
        "ref": uuid.UUID(int=1),
        "tags": {"a": 1},
        "note": None,
    }
    print(AvroSerializer(client, '"string"')("k1", SerializationContext(topic, MessageField.KEY)).hex())
    print(AvroSerializer(client, json.dumps(schema))(value, SerializationContext(topic, MessageField.VALUE)).hex())
