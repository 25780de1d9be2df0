from django.conf import settings
from django.urls import include, path
from django.views.generic import RedirectView

from dashboard.api import api
from dashboard.views import (
    availability,
    checks,
    contribution_report,
    default_site,
    healthz,
    incidents,
    jobs,
    load_tests,
    metrics,
    placement,
    pools,
    report,
    site,
    site_downloads,
    sites,
    usage,
)

usage_patterns = [
    path("", usage.show_usage_page, name="usage"),
    path("hours.csv", usage.export_hours_csv),
    path("charts/<slug:chart>.csv", usage.export_chart_csv),
]

load_test_patterns = [
    path("", load_tests.show_load_test_list, name="load-tests"),
    path("compare/", load_tests.show_comparison, name="load-test-comparison"),
    path("<int:load_test_id>/", load_tests.show_load_test, name="load-test"),
    path("<int:load_test_id>/steps.csv", load_tests.export_steps_csv, name="load-test-steps-csv"),
    path("<int:load_test_id>/jobs.csv", load_tests.export_jobs_csv, name="load-test-jobs-csv"),
    path("<int:load_test_id>/charts/jobs.csv", load_tests.export_chart_csv),
]

urlpatterns = [
    path("", default_site.redirect_to_default_site, name="home"),
    path("sites/", sites.show_site_list, name="sites"),
    path("sites/<slug:slug>/", site.show_site_page, name="site"),
    path("sites/<slug:slug>/totals.csv", site_downloads.export_totals_csv, name="totals-csv"),
    path("sites/<slug:slug>/charts/<slug:chart>.csv", site_downloads.export_chart_csv, name="chart-csv"),
    path("sites/<slug:slug>/projects.csv", site_downloads.export_projects_csv, name="projects-csv"),
    path("sites/<slug:slug>/default", default_site.update_default_site, name="default-site"),
    path("sites/<slug:slug>/jobs/", jobs.show_job_list, name="jobs"),
    path("sites/<slug:slug>/jobs/<int:job_id>/", jobs.show_job_detail, name="job"),
    path("sites/<slug:slug>/report/", contribution_report.show_site_report, name="site-report"),
    path("usage/", include(usage_patterns)),
    path("institutions/", usage.show_usage_list, {"key": "institution"}, name="institutions"),
    path("institutions/<slug:institution>/", include(usage_patterns)),
    path(
        "institutions/<slug:slug>/report/",
        contribution_report.show_institution_report,
        name="institution-report",
    ),
    path("projects/", usage.show_usage_list, {"key": "project"}, name="projects"),
    path("projects/<slug:project>/", include(usage_patterns)),
    path("incidents/", incidents.show_incidents, name="incidents"),
    path("report/", report.show_report, name="report"),
    path("report.csv", report.export_report_csv, name="report-csv"),
    path("availability/", availability.show_availability, name="availability"),
    path("availability.csv", availability.export_availability_csv, name="availability-csv"),
    path("checks/", checks.show_check_matrix, name="checks"),
    path("load-tests/", include(load_test_patterns)),
    path("where/", placement.show_placement, name="placement"),
    path("pools/", pools.show_pool_list, name="pools"),
    path("api/v1/", api.urls),
    # Admin pages declare no icon, so browsers request the default URL.
    path("favicon.ico", RedirectView.as_view(url=f"{settings.STATIC_URL}dashboard/icon.svg")),
    path("healthz", healthz.check_database_health, name="healthz"),
    path("metrics", metrics.export_prometheus_metrics, name="metrics"),
]
