import pytest

ALL_TIME = "since=1990-01-01"


def test_usage_by_project_equals_each_sites_projects(superuser_client):
    project_count = 0
    for site in superuser_client.get("/api/v1/sites").json()["sites"]:
        capacity = superuser_client.get(f"/api/v1/sites/{site['slug']}/capacity?{ALL_TIME}").json()
        expected = {row["name"]: row["cpu_hours"] for row in capacity["projects"] if not row["is_test_jobs"]}
        usage = superuser_client.get(f"/api/v1/usage?by=project&site={site['slug']}&{ALL_TIME}").json()
        hours = {row["project"]: row["cpu_hours_contributed"] for row in usage["rows"]}
        assert {name: value for name, value in hours.items() if value} == pytest.approx(expected)
        project_count += len(expected)
    assert project_count
