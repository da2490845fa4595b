"""A schedd with no pool around it: offer it a slot, and let the job fail until its retries run out."""

from classad import load_config
from schedd import Schedd, submit_from_text

schedd = Schedd("ap1.example.org", load_config([]))
schedd.submit(submit_from_text("executable = flaky\nmax_retries = 2\nqueue"), "alice", now=0)
slot = {
    "Name": "slot1@node1.example.org",
    "Machine": "node1.example.org",
    "Requirements": True,
    "Arch": "X86_64",
    "OpSys": "LINUX",
    "HasFileTransfer": True,
    "Cpus": 1,
    "Memory": 2048,
    "Disk": 10_000_000,
}

now = 0
while submitters := schedd.submitters():
    now += 60
    match = schedd.match(submitters[0], slot, now)
    schedd.granted(match, slot, now)
    schedd.started(match, now)
    now += 5
    schedd.exited(match, 1, now)

print("messages:", *(message.kind for message in schedd.outbox.messages))
for event in schedd.outbox.events:
    print(f"{event.time:4} {event.cluster}.{event.proc} {event.event}")
print("NumJobStarts =", schedd.outbox.finished[0]["NumJobStarts"])
