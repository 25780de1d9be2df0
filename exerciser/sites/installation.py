"""Identifiers that distinguish this installation's test jobs from other jobs."""

import uuid

from exerciser.models.access_points import DEFAULT_ACCESS_POINT, AccessPoint, Installation

TEST_PROJECT = "gridex"


def get_installation_id() -> str:
    return Installation.objects.get_or_create(pk=1)[0].uuid.hex


def get_default_access_point() -> AccessPoint:
    return AccessPoint.objects.get_or_create(name=DEFAULT_ACCESS_POINT)[0]


def generate_test_id(prefix: str = "") -> str:
    return prefix + uuid.uuid4().hex


def format_submit_tag(installation: str, site_id: int, test_id: str) -> str:
    return f"gridex {installation} site {site_id} test {test_id}"
