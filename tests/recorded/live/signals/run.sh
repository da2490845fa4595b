script trap.sh "trap 'echo \$1 TERM >> $PWD/got; exit 0' TERM" "trap 'echo \$1 USR1 >> $PWD/got; exit 0' USR1" "touch $PWD/\$1.up" 'while :; do sleep 0.2; done'
script deaf.sh "trap '' TERM" "touch $PWD/deaf.up" 'while :; do sleep 0.2; done'
script again.sh '[ -e state ] && cat state && exit' "trap 'echo saved > state; exit 0' TERM" "touch $PWD/again.up" 'while :; do sleep 0.2; done'
job a 'executable = trap.sh' 'arguments = a'; job b 'executable = trap.sh' 'arguments = b' 'kill_sig = SIGUSR1'
job c 'executable = deaf.sh' 'job_max_vacate_time = 1'
job d 'executable = again.sh' 'should_transfer_files = YES' 'when_to_transfer_output = ON_EXIT_OR_EVICT' 'output = d.out'
for n in a b c d; do send $n.sub; done; await '[ $(ls | grep -c up$) = 4 ]'
condor_rm 1.0 2.0 3.0; condor_hold 4.0; await 'grep -q ^012 d.log'; condor_release 4.0; until_empty
sort got; cat d.out; for n in a b c d; do events $n.log; done
