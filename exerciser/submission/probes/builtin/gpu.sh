#!/bin/sh
# Check that the job sees at least MIN_COUNT NVIDIA or AMD GPUs.
#
# Usage: gpu.sh [MIN_COUNT]

min_count=${1:-1}
case $min_count in *[!0-9]*)
    echo "MIN_COUNT must be an integer"
    exit 3
esac

if command -v nvidia-smi > /dev/null; then
    devices=$(nvidia-smi -L 2>&1)
    status=$? pattern='^GPU [0-9]'
elif command -v rocminfo > /dev/null; then
    devices=$(rocminfo 2>&1)
    status=$? pattern='Device Type: *GPU'
else
    echo "No GPU is visible: neither nvidia-smi nor rocminfo is installed"
    exit 2
fi
if [ "$status" -ne 0 ]; then
    echo "No GPU is visible: $devices"
    exit 2
fi

gpu_count=$(printf '%s\n' "$devices" | grep -c "$pattern")
# nvidia-smi ignores CUDA_VISIBLE_DEVICES. Batch systems hide all GPUs with "", -1, 10000 or NoDevFiles.
if [ -n "${CUDA_VISIBLE_DEVICES+set}" ]; then
    assigned_count=$(echo "$CUDA_VISIBLE_DEVICES" | tr , '\n' | grep -Ec '^ *([0-9]{1,3}$|GPU-|MIG-)')
    [ "$assigned_count" -ge "$gpu_count" ] || gpu_count=$assigned_count
fi
echo "Visible GPUs: $gpu_count"
[ "$gpu_count" -ge "$min_count" ] || exit 2
