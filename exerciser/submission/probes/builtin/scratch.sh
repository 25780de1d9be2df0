#!/bin/sh
# Check that DIRECTORY, by default the job's, is writable and has enough free space.
#
# Usage: scratch.sh [WARNING_MB [CRITICAL_MB [DIRECTORY]]]

warning_mb=${1:-4096} critical_mb=${2:-1024} directory=${3:-.}
case $warning_mb$critical_mb in *[!0-9]*)
    echo "WARNING_MB and CRITICAL_MB must be integers"
    exit 3
esac

file=$directory/gridex-scratch-$GRIDEX_TEST_ID-$$
output=$(dd if=/dev/zero of="$file" bs=1024 count=1024 2>&1)
status=$?
rm -f "$file"
if [ "$status" -ne 0 ]; then
    echo "Scratch space is not writable: $(printf '%s\n' "$output" | sed -n '1s/.*: //p')"
    exit 2
fi

free_mb=$(df -Pk "$directory" | awk 'NR == 2 { printf "%.0f", $4 / 1024 }')
if [ -z "$free_mb" ]; then
    echo "df does not report the free scratch space"
    exit 3
fi
echo "Scratch space has $free_mb MB free"
[ "$free_mb" -ge "$critical_mb" ] || exit 2
[ "$free_mb" -ge "$warning_mb" ] || exit 1
