t() { "$@" 2> err; echo "-> $? $(grep -c . err)" | sed 's/ [2-9]$/ 1/'; }
job h 'executable = /bin/true' 'hold = true'; sed -i.bak 's/^queue/queue 3/' h.sub
job i 'executable = /bin/true' 'requirements = false'
job l 'executable = /bin/true' 'hold = true' 'leave_in_queue = true'
t condor_rm -all; t condor_submit h.sub; t condor_submit -terse h.sub; t condor_submit i.sub -batch-name b
condor_q | sed -E '/^-- Schedd/d; s/ +[0-9]+\/[0-9]+ +[0-9:]+//; s/^[a-z0-9_]+ +//; s/for [a-z0-9_]+:/for:/; /^OWNER/d'
t condor_hold 1.0; t condor_hold 3 -reason why -subcode 7; condor_q 3 -af 'substr(HoldReason, 0, 12)' HoldReasonCode HoldReasonSubCode
t condor_hold 3; t condor_hold 3.0; t condor_release 3.0 9.0; t condor_release 3.0; t condor_rm 9; t condor_rm -constraint false
t condor_hold -constraint 'ClusterId == 3'; t condor_release 3 -totals; t condor_vacate_job 3.0
t condor_qedit 1 Foo=4 Bar '"x"'; t condor_qedit -constraint 'ProcId == 1' Foo 5; t condor_qedit 9 Foo 1; t condor_qedit 1 Owner '"x"'
t condor_prio -p 5 1.2; t condor_prio -2 1; condor_q 1 2.1 -af:j Foo Bar JobPrio
t condor_rm -forcex 1.0; t condor_rm 2.0 3 2.1; t condor_rm 1 2; until_empty; condor_history 2.1 3 -af:j JobStatus | sort
t condor_submit -terse l.sub; t condor_rm 4.0; t condor_rm 4.0; t condor_hold 4.0; condor_q -af JobStatus; t condor_rm -forcex 4.0; until_empty
printf 'executable = /bin/true\nhold = true\n' > n.sub
t condor_submit n.sub; t condor_submit n.sub -append 'arguments = $(x) $(y)' y=2 -queue x in a b; t condor_submit -terse < h.sub
printf 'queue 2\nexecutable = /bin/false\nqueue\n' | cat n.sub - | condor_submit -terse 2> /dev/null; condor_q 6 -af Args
printf '#!/bin/sh\r\n' > dos.sh; t condor_submit -terse executable=dos.sh -queue 1; t condor_submit -terse n.sub initialdir=absent
t condor_wait -status -num 1 l.log; t condor_wait absent.log; t condor_rm -all
