"""Which attributes of a job ad it was not submitted with."""

import re
from typing import Final

# What the schedd and a run leave in an ad. A user's own attribute may
# begin as these do, so each is matched whole.
NOT_SUBMITTED: Final = re.compile(
    r"""(?x) clusterid | procid | globaljobid | qdate | servertime | currenthosts | owner | user | osuser
    | jobstatus | enteredcurrentstatus | completiondate | leavejobinqueue | jobsubmitfile | origmaxhosts
    | autocluster(?:id|attrs) | totalsubmitprocs | jobmaterialize\w+ | firstjobmatchdate | initialwaitduration
    | dagmanjobid | dagnodename | dagparentnodenames | dagmannodes(?:log|mask) | submiteventnotes | origiwd
    | match_\w+ | machineattr\w+\d | \w+_raw | \w+provisioned | assignedgpus | activation\w*duration
    | (?:cumulative|committed)(?:slot|suspension|transfer)?time | cumulativeremote(?:sys|user)cpu
    | (?:last)?remote(?:syscpu|usercpu|wallclocktime|hosts?|slotid|pool) | (?:last)?(?:public)?claimids?
    | (?:last)?(?:hold|remove|release|vacate|requeue)reason(?:code|subcode)? | lastrejmatch\w+
    | last(?:jobstatus|jobleaserenewal|matchtime|suspensiontime|vacatetime|ckpttime|shadowexception)
    | num(?:ckpts|restarts|systemholds|(?:holds|vacates)(?:byreason)?(?:preexecution)?)
    | num(?:in|out)puttransferstarts
    | numjob(?:starts|matches|completions|reconnects|cooldowns) | numshadow(?:starts|exceptions) | numpids
    | totalsuspensions | shadowbday | startd(?:principal|ipaddr|sendsalives) | toe | terminationpending
    | exit(?:bysignal|code|signal|status|reason) | jobcurrent\w+ | job(?:last)?startdate | jobruncount
    | job(?:finishedhookdone|disconnecteddate|cooldownexpiration|checkpointnumber) | jobcoredumped
    | (?:recent)?(?:block(?:read|write)(?:s|k?bytes)|stats(?:lifetime|ticktime|lastupdatetime)starter)
    | recentwindowmaxstarter | iowait | bytes(?:sent|recvd) | scratchdirfilecount | executedirwasencrypted
    | transfer(?:in|out)(?:put)?(?:stats|started|finished|queued|filecounts) | transferqueued
    | transferring(?:in|out)put | (?:memory|disk|cpus|gpus|gpusmemory|gpusaverage)usage
    | residentsetsize | proportionalsetsizekb"""
)
