"""The allow-list of text that visitors may read in the failure messages of imported jobs.

Phrases are matched case-insensitively against normalized messages. Never add a word that could be a name.
"""

import errno
import os

# HoldReasonCode values, with the names that HTCondor uses in NumHoldsByReason.
HOLD_CODE_NAMES = {
    1: "UserRequest", 2: "GlobusGramError", 3: "JobPolicy", 4: "CorruptedCredential", 5: "JobPolicyUndefined",
    6: "FailedToCreateProcess", 7: "UnableToOpenOutput", 8: "UnableToOpenInput",
    9: "UnableToOpenOutputStream", 10: "UnableToOpenInputStream", 11: "InvalidTransferAck",
    12: "TransferOutputError", 13: "TransferInputError", 14: "IwdError", 15: "SubmittedOnHold",
    16: "SpoolingInput", 17: "JobShadowMismatch", 18: "InvalidTransferGoAhead", 19: "HookPrepareJobFailure",
    20: "MissedDeferredExecutionTime", 21: "StartdHeldJob", 22: "UnableToInitUserLog",
    23: "FailedToAccessUserAccount", 24: "NoCompatibleShadow", 25: "InvalidCronSettings", 26: "SystemPolicy",
    27: "SystemPolicyUndefined", 32: "MaxTransferInputSizeExceeded", 33: "MaxTransferOutputSizeExceeded",
    34: "JobOutOfResources", 35: "InvalidDockerImage", 36: "FailedToCheckpoint", 43: "PreScriptFailed",
    44: "PostScriptFailed", 45: "SingularityTestFailed", 46: "JobDurationExceeded", 47: "JobExecuteExceeded",
    48: "HookShadowPrepareJobFailure",
}  # fmt: skip

# Regular expressions. Each number is a code with at most four digits.
CODE_PATTERNS = (
    r"(?:Job exited with code|Job was killed by signal) -?\d{1,3}",
    r"^Job exited with code -?\d{1,10}$",
    r"errno ?[=: ] ?\d{1,3}",
    r"(?:Globus error:?|Globus job submission failed:|exit code =|CE job in status) \d{1,3}",
    r"HTTP(?:/1\.[01])? [1-5]\d\d",
    r"(?:AUTHENTICATE|SECMAN|CEDAR|FS|GSI|SSL|SCITOKENS|TOKEN|SCHEDD|FILETRANSFER):\d{1,4}",
)

_PHRASES_BY_SOURCE = {
    "gridex": """
        Grid resource is down|Job failed|Job was held|Job was removed|Job was aborted|Job was cancelled
        Job ran past its time limit|Job vanished from the queue|Job reconnection failed|Shadow exception
        Globus job submission failed|Job file not executable|Job not properly linked for Condor
        Job could not be executed|Removed by policy|Job was removed by policy
    """,
    "startup": """
        Error from|Error from starter on|Error from starter|Error from shadow|Failed to execute|with arguments
        Failed to open|as standard input|as standard output|as standard error|invalid interpreter
        specified on first line of script|Cannot access initial working directory|getpwnam|failed
        Failed to initialize user log to|Failed to initialize user log|Failed to create a directory
        PREPARE_JOB|HOOK_PREPARE_JOB|PREPARE_JOB_BEFORE_TRANSFER|Singularity test failed|Cannot expand $$
        Cannot expand $$ expression|Cannot start container|Unable to find image|invalid image name
        Docker job has gone over memory limit of|Job missed deferred execution time
        Unable to switch to user|No such user|Failed to create process|Create_Process failed
    """,
    "file transfer": """
        Transfer failed|Transfer input files failure|Transfer output files failure|at execution point
        at access point|while sending files to access point|while sending files to execution point
        while receiving files from access point|while receiving files from execution point|using protocol
        Details:|Error:|reading from file|writing to file|STARTER at|SHADOW at|failed to send file(s) to
        failed to receive file(s) from|SHADOW failed to receive file(s) from|failed to write to file
        STARTER failed to receive file(s) from|SHADOW failed to send file(s) to|failed to read file
        STARTER failed to send file(s) to|error reading from|Failed to transfer files|File transfer failed
        File transfer plugin|non-zero exit|max total download bytes exceeded|max total upload bytes exceeded
        Download acknowledgment missing attribute|Failed to receive GoAhead message from
        Unable to transfer checkpoint|Failed to send file|Failed to receive file|Could not send
    """,
    "limits and policy": """
        Job has gone over cgroup memory limit of|Job has gone over memory limit of|Peak usage
        Job has gone over its memory limit|Consider resubmitting with a higher request_memory
        Job has encountered an out-of-memory event|out of memory|memory limit exceeded|memory usage exceeded
        memory usage exceeded request_memory|disk usage exceeded|disk usage exceeded request_disk
        Job has exceeded request_disk|Job has exceeded allocated disk|CPU usage exceeded|due to memory usage
        Consider increasing the value of request_disk|runtime exceeded maximum
        The job exceeded allowed job duration of|The job exceeded allowed execute duration of
        The system macro|The job attribute|SYSTEM_PERIODIC_HOLD|SYSTEM_PERIODIC_REMOVE|SYSTEM_PERIODIC_VACATE
        SYSTEM_ON_EXIT_HOLD|PeriodicHold expression|PeriodicRemove expression|OnExitHold expression
        OnExitRemove expression|TimerRemove expression|SYSTEM_PERIODIC_HOLD expression|WANT_HOLD
        SYSTEM_PERIODIC_REMOVE expression|evaluated to TRUE|evaluated to FALSE|evaluated to UNDEFINED
        Job removed by|CE job removed by|removed by SYSTEM_PERIODIC_REMOVE|due to being held for
        via condor_hold|via condor_rm|by user
    """,
    "connections and authentication": """
        Job disconnected|Job disconnected too long|JobLeaseDuration|Can not reconnect to|rescheduling job
        Job presumed dead|Job not found at execution machine|no longer at old port
        expired|Startd|Can not reconnect|Lost the starter|Assertion ERROR on
        Can no longer talk to condor_starter|Failed to connect to|Error connecting to schedd
        Error locating schedd|Failed to authenticate|Failed to authenticate with any method
        Failed to authenticate using|authentication failed|Failed to received post-auth ClassAd
        Received "DENIED" from server for user|Received "DENIED"|PERMISSION DENIED to|using method
        Permission denied (publickey|Permission denied (password|Permission denied (gssapi
        Host key verification failed|Proxy about to expire|proxy has expired|proxy expired|expired user proxy
        token has expired|token expired|Job has no credentials|Failed to get expiration time of proxy
    """,
    "grid universe and HTCondor-CE": """
        HTCondor-CE held job due to|no matching routes|route job limit|or route failure threshold
        put on hold by SYSTEM_PERIODIC_HOLD|due to non-existent route|due to no matching routes
        non-existent route|invalid job universe|disabled job retries|due to input files missing
        Error sending files to schedd|Error receiving files from schedd|Job disappeared from remote schedd
        Job removed from batch queue manually|submission command failed|Attempts to submit failed
        Failed to start GAHP|Unspecified gridmanager error|ARC job failed|LRMS error|Globus resource is down
    """,
    "Globus": """
        authentication with the remote server failed|the executable does not exist|an I/O operation failed
        the connection to the server failed (check host and port)|data transfer to the server failed
        the job manager failed to open stdout|the job manager failed to open stderr
        the job failed when the job manager attempted to run it|could not write the job state file
        the job manager failed to create an internal script argument file|the user cancelled the job
        the job manager failed to stage the executable|the job manager could not stage in a file
        the job manager could not stage out a file|the gatekeeper failed to run the job manager
        the gatekeeper failed to find the requested service|connecting to the job manager failed
        the user proxy expired (job is still running)|the executable file permissions do not allow execution
        the provided RSL 'queue' parameter is invalid|the provided RSL 'project' parameter is invalid
        the job manager detected an invalid script response|the job manager detected an invalid script status
    """,
    "batch systems": """
        sbatch: error|Batch job submission failed|Invalid account or account/partition combination specified
        Invalid partition name specified|invalid partition specified|Invalid qos specification
        Requested node configuration is not available|Requested time limit is invalid|DUE TO TIME LIMIT
        Job violates accounting/QOS policy|Unable to contact slurm controller|DUE TO PREEMPTION
        DUE TO NODE FAILURE|Memory specification can not be satisfied|Unknown queue|Unauthorized Request
        Job exceeds queue resource limits|Job violates queue and/or server resource limits|No such queue
        Bad UID for job execution|Job not submitted|TERM_RUNLIMIT|TERM_MEMLIMIT|Unable to run job
    """,
    "negotiator": """
        no match found|insufficient priority|submitter limit exceeded|concurrency limit|group quota exceeded
        PREEMPTION_REQUIREMENTS == False|PREEMPTION_POLICY == False|network share exceeded
    """,
}

KNOWN_PHRASES = frozenset(
    [
        *(phrase for text in _PHRASES_BY_SOURCE.values() for line in text.strip().splitlines()
          for phrase in line.strip().split("|")),
        *map(os.strerror, errno.errorcode),
    ]
)  # fmt: skip
