mkdir -p in/sub; echo > in/a; echo > in/sub/b
script w.sh 'find . -type f ! -name ".*" | sort | xargs' 'mkdir -p out/deep; echo > out/x; echo > out/deep/y; echo newer > mod; echo > .hidden'
t() { n=$1; shift; mkdir $n; echo old | tee $n/mod > $n/same; cp -R in $n
    job $n 'executable = w.sh' 'should_transfer_files = YES' 'output = o/stdout' "initialdir = $n" "$@"; send $n.sub > /dev/null; }
t 1 'transfer_input_files = ../in, mod, same'
t 2 'transfer_input_files = in/' 'transfer_output_files = out'
t 3 'transfer_input_files = in/sub/b' 'transfer_output_files = out/'
t 4 'transfer_input_files = in/sub/b' 'transfer_output_files = out/deep/y' 'preserve_relative_paths = true'
t 5 'transfer_output_files = ""'
t 6 'transfer_output_files = out, mod' 'transfer_output_remaps = "out = far; mod = /dev/null"'
t 7 'when_to_transfer_output = ON_SUCCESS' 'success_exit_code = 1' 'max_retries = 0'
await '! condor_q -af JobStatus | grep -qv 5'; condor_q -af ClusterId HoldReason; for n in 1 2 3 4 5 6 7; do (cd $n; cat o/stdout mod; find . -type f ! -path "./in/*" | LC_ALL=C sort | xargs); done
