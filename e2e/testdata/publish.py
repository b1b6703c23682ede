"""Publishes each line of its input with Paho, and awaits the answers. The argument has the settings, as JSON."""

import json
import sys

from paho.mqtt import client as mqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

settings = json.loads(sys.argv[1])
v5, lasting = settings["version"] == "5", settings["lasting"]
# The manual's class takes the place of Paho's own, if it is given.
defined = {"Client": mqtt.Client}
exec(settings["fix"], defined)
client = defined["Client"](
    mqtt.CallbackAPIVersion.VERSION2,
    client_id=settings["id"],
    protocol=mqtt.MQTTv5 if v5 else mqtt.MQTTv311,
    clean_session=None if v5 else not lasting,
)
client.tls_set(settings["ca"])
client.username_pw_set("anyone", settings["token"])
client.reconnect_delay_set(0.05, 0.2)
options, properties = {}, None
if v5:
    session = Properties(PacketTypes.CONNECT)
    session.SessionExpiryInterval = 600 if lasting else 0
    options = {"clean_start": not lasting, "properties": session}
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty = ("unit", "mm")
unanswered = set()


# This runs in Paho's own loop, since a message from another thread could overtake those that it sends again.
def publish(lines):
    for line in lines:
        unanswered.add(client.publish(settings["topic"], line, settings["qos"], properties=properties).mid)


def on_connect(*_):
    client.on_connect = None
    publish([sys.stdin.readline()])


def on_publish(_client, _data, mid, _code, answer):
    if hasattr(answer, "ReasonString"):
        print(answer.ReasonString)
    unanswered.remove(mid)
    publish(sys.stdin)
    if not unanswered:
        client.disconnect()


client.on_connect, client.on_publish = on_connect, on_publish
client.connect("127.0.0.1", int(settings["port"]), **options)
client.loop_forever()
