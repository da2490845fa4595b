job retry "executable = $PWD/step" 'arguments = r 1 2 0' 'max_retries = 3'
job held 'executable = /bin/false' 'on_exit_hold = ExitCode != 0' 'on_exit_hold_reason = "bad"' 'on_exit_hold_subcode = 4'
job slow 'executable = /bin/sleep' 'arguments = 600' 'periodic_remove = JobStatus == 2 && time() - EnteredCurrentStatus > 0'
job late 'executable = /bin/echo' 'arguments = $(Item) $(Step)' 'output = late.$(Process)' 'max_materialize = 1'; sed -i.bak 's/^queue/queue in (a b)/' late.sub
job kept 'executable = /bin/true' 'leave_in_queue = true'
job big 'executable = /bin/true' 'request_memory = 100GB'
job noop 'executable = /bin/true' 'noop_job = true'
for n in retry held slow late kept big noop; do send $n.sub; done
until_status 2 5; until_status 5 4; await '[ $(condor_q -af ProcId | wc -l) = 3 ]'; condor_q -af ClusterId JobStatus HoldReason HoldReasonCode HoldReasonSubCode
condor_qedit 6 RequestMemory 100; condor_qedit 5 LeaveJobInQueue false; condor_rm 2; until_empty; await 'grep -q ^036 late.log'
for n in retry held slow late kept big noop; do events $n.log; done; cat late.[01]; past JobStatus ExitCode NumJobStarts
