from celery import shared_task

from exerciser.health.incidents.detection import detect_incidents
from exerciser.reports.digests import queue_digests


@shared_task
def run_incident_detection() -> None:
    try:
        detect_incidents()
    finally:
        queue_digests()
