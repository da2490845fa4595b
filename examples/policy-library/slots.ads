Name = "slot1@desk1.example.org"
Cpus = 4
Memory = 8192
KeyboardIdle = 3600
Start = KeyboardIdle > 15 * 60 && TARGET.ProjectName == "physics"
Requirements = START

Name = "slot1@desk2.example.org"
Cpus = 8
Memory = 32768
KeyboardIdle = 7200
Start = KeyboardIdle > 15 * 60 && TARGET.ProjectName == "physics"
Requirements = START

Name = "slot1@desk3.example.org"
Cpus = 8
Memory = 16384
KeyboardIdle = 20
Start = KeyboardIdle > 15 * 60 && TARGET.ProjectName == "physics"
Requirements = START
