ClusterId = 1
ProcId = 0
Owner = "user1"
ProjectName = "physics"
RequestCpus = 2
RequestMemory = 4096
Requirements = TARGET.Cpus >= RequestCpus && TARGET.Memory >= RequestMemory
Rank = TARGET.Memory

ClusterId = 2
ProcId = 0
Owner = "user2"
RequestCpus = 2
RequestMemory = 16384
Requirements = TARGET.Cpus >= RequestCpus && TARGET.Memory >= RequestMemory
Rank = TARGET.Memory
