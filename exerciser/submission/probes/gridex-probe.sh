#!/bin/sh
# A test job from gridex, which checks that this site can run jobs. It prints the worker node's properties,
# runs the site's checks and a short computation, returns a file, and sleeps until SECONDS have elapsed.
# It uses no network itself.
#
# Usage: gridex-probe.sh SECONDS, in a directory with the file "challenge" and, optionally, "checks".

# HTCondor starts jobs with an empty environment.
PATH=${PATH:+$PATH:}/usr/local/bin:/usr/bin:/bin
export PATH
duration=$1

# Slurm without accounting reports exit code 0 for every job, even a cancelled one, so print the status too.
exit_with_status() {
    echo "probe-status: $1"
    exit "$1"
}
echo "probe-status: started"

# A missing output file would put the job on hold, which hides the real failure.
true > response || exit_with_status 73
{ read -r test_id && read -r value; } < challenge || exit_with_status 66

sleep "$duration" &
sleep_pid=$!

echo "test: $test_id"
echo "host: $(uname -n)"
echo "os: $(sed -n 's/^PRETTY_NAME="\(.*\)"$/\1, /p' /etc/os-release 2>/dev/null)$(uname -srm)"
echo "cores: $(getconf _NPROCESSORS_ONLN 2>/dev/null || echo unknown)"
echo "memory: $(awk '/^MemTotal:/ { printf "%d MB", $2 / 1024 }' /proc/meminfo 2>/dev/null || echo unknown)"
echo "scratch: $(df -Pk . 2>/dev/null | awk 'NR == 2 { printf "%.0f MB free", $4 / 1024 }')"

# Append the result of the check $1, whose exit code is $2, to the response.
report_result() {
    [ -s "check-$1.out" ] && stream=out || stream=err
    message=$(head -c 500 "check-$1.$stream" 2>/dev/null | head -n 1 | LC_ALL=C tr -d '\000')
    results="${results}check $1 $2 $message
"
    rm -f "check-$1.out" "check-$1.err" "check-$1.status"
}

# Write the first 500 bytes of the input to the file $1, unbuffered, and discard the rest.
capture_head() {
    dd bs=1 count=500 of="$1"
    cat
} > /dev/null 2>&1

kill_process_tree() {
    kill -STOP "$1"
    for child_status in $(grep -l "^PPid:[[:space:]]*$1\$" /proc/[0-9]*/status); do
        child_directory=${child_status%/status}
        kill_process_tree "${child_directory#/proc/}"
    done
    kill -KILL "$1"
}

# Usage: run_check NAME required|optional TIMEOUT [ARGUMENT...]
# This waits for a timer and never for the check, since a process on a hung mount survives SIGKILL.
run_check() {
    name=$1 mode=$2 timeout=$3 script=check-$1
    shift 3
    chmod u+x "$script"
    sleep "$timeout" &
    timer_pid=$!
    (
        {
            { "./$script" "$@" 3>&-; echo $? > "$script.status"; } 2>&1 >&3 | capture_head "$script.err" 3>&-
        } 3>&1 | capture_head "$script.out"
        kill -KILL "$timer_pid"
    ) < /dev/null > /dev/null 2>&1 &
    check_pid=$!
    if wait "$timer_pid"; then
        kill_process_tree "$check_pid"
    fi
    # A check that left a child with its output open has a status, although the timer expired.
    if ! read -r status < "$script.status"; then
        status=timeout
        rm -f "$script.out"
        echo "Timed out after $timeout s" > "$script.out"
    fi
    report_result "$name" "$status"
    [ "$mode $status" != "required 2" ] || job_status=2
} 2> /dev/null

# The site's probe is a check without a timeout. Its output is kept, and any non-zero exit code fails the job.
run_probe() {
    chmod u+x probe
    ./probe "$duration" > check-probe.out 2> check-probe.err
    status=$?
    # Transfer only the last 3000 bytes of each stream to the access point.
    tail -c 3000 check-probe.out
    tail -c 3000 check-probe.err >&2
    echo
    report_result probe "$status"
    [ "$status" -eq 0 ] || job_status=$status
}

job_status=0 results=
GRIDEX_TEST_ID=$test_id
export GRIDEX_TEST_ID
# Each line calls run_check or run_probe.
[ ! -f checks ] || . ./checks
printf %s "$results" > response
if [ "$job_status" -ne 0 ]; then
    kill "$sleep_pid" 2>/dev/null
    exit_with_status "$job_status"
fi

round=0
while [ "$round" -lt 1000 ]; do
    value=$(((value * 75 + 74) % 65537))
    round=$((round + 1))
done
echo "result: $value"

cat challenge >> response || exit_with_status 74
wait "$sleep_pid"
exit_with_status $?
