#!/bin/sh
# Check that CVMFS is mounted, and that each REPOSITORY can be listed. Listing one makes the node's CVMFS
# client contact its servers, so none is listed by default.
#
# Usage: cvmfs.sh [REPOSITORY...], each a name below /cvmfs or an absolute path.

if [ "$#" -eq 0 ]; then
    if grep -q '^[^ ]* /cvmfs[/ ]' /proc/mounts; then
        echo "CVMFS is mounted"
        exit 0
    fi
    echo "CVMFS is not mounted"
    exit 2
fi

for repository; do
    case $repository in
        /*) directory=$repository ;;
        *) directory=/cvmfs/$repository ;;
    esac
    # The trailing "/." triggers the automounter. An empty directory is a mount point without a mount.
    if [ -z "$(ls -A "$directory/." 2>/dev/null)" ]; then
        echo "CVMFS repository $repository is not available"
        exit 2
    fi
done
echo "CVMFS repositories are available: $*"
