"""Small scenarios, written into a folder."""

MACHINE = '[[machine]]\nname = "node{n}.example.org"\ncount = 2\ncpus = 2\nmemory = "4GB"\n'

# It has every kind of job event, a refusal, a job that never starts, and secrets in its configuration.
BUSY = {
    "scenario.toml": f"""\
until = "30m"
seed = 3
config = ["pool.config"]
{MACHINE}
[[submit]]
owner = "alice"
file = "a.sub"
every = {{ distribution = "exponential", mean = "4m" }}
runtime = {{ distribution = "lognormal", median = "3m", sigma = 0.5 }}
exit_code = "ProcId"
[[submit]]
at = 1
owner = "bob"
file = "b.sub"
runtime = "1h"
[[submit]]
at = 40
owner = "bob"
file = "huge.sub"
runtime = 1
[[event]]
at = 300
action = "set"
machine = "node1.example.org"
attrs = {{ Typing = true }}
[[event]]
at = 400
action = "set"
machine = "node1.example.org"
attrs = {{ Typing = false }}
[[event]]
at = 600
action = "hold"
job = "2.0"
[[event]]
at = 700
action = "release"
job = "2.0"
[[event]]
at = 1200
action = "remove"
job = "2.0"
""",
    "pool.config": """\
# The password is hunter2.
SEC_PASSWORD = hunter2
LIMIT = 64
WANT_SUSPEND = true
SUSPEND = Typing =?= true
CONTINUE = Typing =!= true
SUBMIT_REQUIREMENT_NAMES = Size
SUBMIT_REQUIREMENT_Size = RequestCpus <= $(LIMIT)
""",
    "a.sub": "executable = a\naccounting_group = bio\noutput = kept.txt\nlog = kept.txt\nqueue 2\n",
    "b.sub": "executable = b\nrequest_cpus = 1 + 9 * $(Process)\nqueue 2\n",
    "huge.sub": "executable = b\nrequest_cpus = 100\nqueue\n",
}


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_bytes(text.encode(errors="surrogateescape"))
    return folder / "scenario.toml"
