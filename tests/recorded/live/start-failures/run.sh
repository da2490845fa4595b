echo 'echo hi' > bare; chmod +x bare; printf '#!/bin/sh\necho hi\n' > plain
job 1 'executable = bare'; job 2 'executable = plain'; job 3 'executable = echo' 'transfer_executable = false'
job 4 'executable = /bin/true' 'output = absent/o'; job 5 'executable = /bin/true' 'input = absent.in'
job 6 'executable = /bin/false' 'should_transfer_files = YES' 'transfer_output_files = absent.out' 'output = kept.out'
for n in 1 2 3 4 5 6; do send $n.sub > /dev/null; done
await '[ $(cat ?.log | grep -c ^012) = 6 ]'; await '[ $(condor_q -hold -af ProcId | wc -l) = 6 ]'
condor_q -af ExitCode HoldReasonCode HoldReasonSubCode NumJobStarts; for n in 1 2 3 4 5 6; do events $n.log; done; ls kept.out
