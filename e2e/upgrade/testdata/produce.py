"""Appends events up to a number from where its checkpoint says, and prints how many the log then has."""

import sys

import logplayer

addr, total, package = sys.argv[1], int(sys.argv[2]), sys.argv[3]
assert logplayer.__file__.startswith(package), logplayer.__file__

with logplayer.Client(addr) as client:
    with client.producer("python") as producer:
        for n in range(int(producer.progress.checkpoint or 0), total):
            event = logplayer.put("events", None, {"origin": "python", "n": n})
            producer.append(event, logplayer.add("counters", "python", 1), checkpoint=str(n + 1))
        producer.wait(timeout=120)
    mutations = [mutation for entry in client.read(tables="events") for mutation in entry.mutations]
    print(sum(mutation.record()["origin"] == "python" for mutation in mutations))
