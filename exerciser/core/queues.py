"""Celery queue names."""

MAIN_QUEUE = "gridex"
# For tasks that block on other hosts. It has a separate worker, so they never delay the submission loop.
SLOW_QUEUE = "slow"
