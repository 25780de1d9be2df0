"""Synthetic failure messages in HTCondor's wordings. `{}` stands for a private value."""

PRIVATE_MESSAGE_TEMPLATES = [
    "Error from slot1@wn1.example.org: Failed to execute '/srv/run.sh' with arguments -u {} -p {}: "
    "(errno=13: 'Permission denied')",
    "Error from slot1_2@wn1: Failed to execute '{}' with arguments {}: (errno=8: 'Exec format error')",
    "Error from slot1@wn1: Failed to open '{}_results' as standard output: Permission denied (errno 13)",
    "Error from slot1@wn1: Failed to open '{}' as standard input: No such file or directory (errno 2)",
    "Cannot access initial working directory {}: No such file or directory",
    "The system macro SYSTEM_PERIODIC_HOLD expression 'member(Owner, {\"{}\"})' evaluated to TRUE",
    "The job attribute PeriodicHold expression 'regexp(\"{}\", Args)' evaluated to UNDEFINED",
    "The job attribute OnExitHold expression '{}_Failed =?= true' evaluated to TRUE",
    "getpwnam({}) failed",
    "Disk quota exceeded for {}",
    "Transfer failed: password: {} was refused",
    "Transfer input files failure at execution point slot1@wn1 using protocol https. Details: "
    "The requested URL returned error: 403 ( URL file = {} )",
    "Transfer output files failure at access point ap1 while receiving files from execution point slot1@wn1. "
    "Details: writing to file {} {}: (errno 122) Disk quota exceeded",
    "STARTER at 192.0.2.1 failed to send file(s) to <192.0.2.2:9618>: error reading from {}: (errno 2) "
    "No such file or directory; SHADOW failed to receive file(s) from <192.0.2.1:40000>",
    "Error from slot1@wn1: Cannot start container: invalid image name: {}:latest",
    "Error from slot1@wn1: Singularity test failed:FATAL: could not open image {} for {}",
    "Error from slot1@wn1: PREPARE_JOB (prepare-hook) failed (reported status 001): {} is over quota",
    "Cannot expand $$ expression ({}).",
    "Failed to initialize user log to {}",
    "submission command failed (exit code = 1) (stdout:) (stderr:sbatch: error: Invalid qos for {}-)",
    "Failed to start GAHP: {}@login.example.org: Permission denied (publickey,password). Goodbye {}",
    'Error connecting to schedd ce.example.org: SECMAN:2010:Received "DENIED" from server for user {} {}',
    "Globus error 7: authentication with the remote server failed ({} is not in the grid-mapfile)",
    "ARC job failed: LRMS error: (-1) Job of {} was cancelled",
    "Held by the administrators. Ask {} for the passphrase, or try {}",
    "Error from slot1@wn1: Job has gone over cgroup memory limit of 128 megabytes.\n\tLast process: {}",
    "{}",
]
