#!/bin/sh
# A very small workflow tool: one job for each number, and then the sum of their answers.
set -e
cd "$(mktemp -d)"
trap 'rm -r "$PWD"' EXIT

condor_submit <<END
executable = /bin/sh
transfer_executable = false
arguments = "-c 'expr \$(n) \* \$(n)'"
output = \$(n).out
log = jobs.log
max_retries = 5
requirements = TARGET.Machine =!= MY.MachineAttrMachine0
job_machine_attrs = Machine
queue n in ($*)
END
condor_wait jobs.log
cat ./*.out | awk '{ sum += $1 } END { print "sum of squares:", sum }'
