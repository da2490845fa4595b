"""A startd with no pool around it: claim a slot, run a job, and see the policy evict it."""

from classad import ClassAd, load_config
from startd import Client, Settings, Startd

config = load_config([]).with_text("PREEMPT = TotalJobRunTime > 3600\nMachineMaxVacateTime = 60")
startd = Startd("node1.example.org", Settings(config, cpus=8, memory=16384))

job = ClassAd({"ClusterId": 1, "ProcId": 0, "RequestCpus": 2, "RequestMemory": 1000, "RequestDisk": 1})
claim = startd.request_claim("slot1@node1.example.org", job, Client("alice@example.org"), now=10)
startd.activate(claim, job, now=10)
for ad in startd.ads(now=10):
    print(ad["Name"], ad["State"], ad["Cpus"], "cores", ad["Memory"], "MiB")

# Nothing polls: the startd says when it next has to look.
while not startd.outbox.messages:
    now = startd.next_wake
    startd.wake(now)
message = startd.outbox.messages.popleft()
print(f"at {now}: {message.kind} within {message.grace} s: {message.cause.text}")

startd.job_exited(claim, now + 20)
for change in startd.outbox.take_changes():
    for step in change.path:
        print(f"{change.time:5} {change.slot:26} {step.state or 'deleted':11}{step.because}", step.expression)
