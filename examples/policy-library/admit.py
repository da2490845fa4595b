"""Test each job against a site's START on each slot, and say why a job has nowhere to run."""

from pathlib import Path

from classad import AdCollection, load_policies

HERE = Path(__file__).parent

start = load_policies(HERE / "pool.config")["START"]
slots = AdCollection.read(HERE / "slots.ads")

for job in AdCollection.read(HERE / "jobs.ads"):
    name = f"{job['ClusterId']}.{job['ProcId']}"
    large_enough = slots.filter("TARGET.Requirements", target=job).ranked_by(job)
    willing = large_enough.filter(start, target=job)
    if willing:
        print(f"{name} can run on {', '.join(ad['Name'] for ad in willing)}")
    elif large_enough:
        print(f"{name} is refused: START is {start.explain(large_enough[0], job)}")
    else:
        print(f"{name} fits no slot")
