#!/bin/sh
# Check the node's clock against the schedd's, or else against the offset that the node's chronyd reports.
#
# Usage: clock.sh [WARNING_SECONDS [CRITICAL_SECONDS]]

warning_seconds=${1:-60} critical_seconds=${2:-300}
case $warning_seconds$critical_seconds in *[!0-9]*)
    echo "WARNING_SECONDS and CRITICAL_SECONDS must be integers"
    exit 3
esac

read_timestamp() {
    sed -n "s/^$1 = \([0-9][0-9]*\)\$/\1/p" "$2" 2>/dev/null
}

# The schedd's host stamps the job's start after the node has stamped its claim, and before the node writes
# the job ad. Either delay can be long, so the node's two timestamps give only bounds of the skew.
started_at=$(read_timestamp JobCurrentStartDate "$_CONDOR_JOB_AD")
claimed_at=$(read_timestamp EnteredCurrentState "$_CONDOR_MACHINE_AD")
reference="the schedd" qualifier="at least " skew= max_skew=
if [ -n "$started_at" ] && written_at=$(date -r "$_CONDOR_JOB_AD" +%s); then
    max_skew=$((written_at - started_at))
    if [ "$max_skew" -lt 0 ]; then
        skew=$max_skew
    elif [ "$max_skew" -lt "$warning_seconds" ] && [ "$max_skew" -lt "$critical_seconds" ]; then
        skew=$max_skew qualifier="at most "
    elif [ -n "$claimed_at" ] && [ $((claimed_at - started_at)) -ge "$warning_seconds" ]; then
        skew=$((claimed_at - started_at))
    fi
fi
if [ -z "$skew" ]; then
    # Field 5 is positive if the clock is behind. Field 14 is the leap status.
    reference=NTP qualifier=
    skew=$(chronyc -c -n tracking 2>/dev/null | awk -F, 'NF >= 14 && $14 !~ /^Not/ { printf "%d", -$5 }')
fi
if [ -z "$skew" ]; then
    cause="the job has no HTCondor job ad"
    [ -z "$max_skew" ] || cause="the job's start delay of $max_skew s cannot be distinguished from skew"
    echo "No reference clock: $cause, and the node has no synchronized chronyd"
    exit 3
fi

case $skew in
    -*) skew=${skew#-} direction=behind ;;
    *) direction="ahead of" ;;
esac
echo "Clock is $qualifier$skew s $direction $reference"
[ "$skew" -lt "$critical_seconds" ] || exit 2
[ "$skew" -lt "$warning_seconds" ] || exit 1
