#!/bin/sh
# Check that Apptainer or Singularity runs, and that it can start IMAGE.
#
# Usage: apptainer.sh [IMAGE]

if ! program=$(command -v apptainer || command -v singularity); then
    echo "Apptainer is not installed"
    exit 2
fi
if ! version=$("$program" --version 2>&1); then
    echo "Apptainer does not run: $version"
    exit 2
fi
if [ "$#" -gt 0 ] && ! output=$("$program" exec "$1" true 2>&1); then
    echo "Apptainer cannot start the image: $(printf '%s\n' "$output" | tail -n 1)"
    exit 2
fi
echo "$version"
