"""Settings come from environment variables; docs/settings.md describes each."""

from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

import django_stubs_ext
import environ
from django.http.request import split_domain_port
from django.utils.csp import CSP

from gridex_site import environment as env
from gridex_site import home

# Lets annotations such as ModelAdmin[Site] be evaluated.
django_stubs_ext.monkeypatch()

home.load_runtime_settings()

GRIDEX_SANDBOX = env.get_env_boolean("GRIDEX_SANDBOX")
GRIDEX_STATE_DIR = home.get_state_directory(GRIDEX_SANDBOX)
GRIDEX_URL = env.get_env_base_url("GRIDEX_URL", "http://127.0.0.1:8000")
GRIDEX_KEEP_DAYS = env.get_env_integer("GRIDEX_KEEP_DAYS", 14)
GRIDEX_MAX_SIMUL = env.get_env_integer("GRIDEX_MAX_SIMUL", 100)
GRIDEX_MAX_TOTAL_SIMUL = env.get_env_integer("GRIDEX_MAX_TOTAL_SIMUL", 5000)
GRIDEX_MAX_LOAD_TEST_JOBS = env.get_env_integer("GRIDEX_MAX_LOAD_TEST_JOBS", 2000)
GRIDEX_PROBE_DIR = Path(env.get_env_string("GRIDEX_PROBE_DIR", str(GRIDEX_STATE_DIR / "probes")))
GRIDEX_CREDENTIAL_FILE = env.get_env_string("GRIDEX_CREDENTIAL_FILE")
GRIDEX_PROJECT_NAME = env.get_env_word("GRIDEX_PROJECT_NAME", "gridex")
GRIDEX_TOPOLOGY_URL = env.get_env_service_url("GRIDEX_TOPOLOGY_URL", "https", "http")
GRIDEX_REQUIRE_LOGIN = env.get_env_boolean("GRIDEX_REQUIRE_LOGIN")
GRIDEX_HEALTH_WINDOW = env.get_env_integer("GRIDEX_HEALTH_WINDOW", 3600)
GRIDEX_ALERT_GRACE = env.get_env_integer("GRIDEX_ALERT_GRACE", 15 if GRIDEX_SANDBOX else 600, minimum=0)

SECRET_KEY = env.get_env_string("GRIDEX_SECRET_KEY") or home.get_or_create_secret_key()
DEBUG = False
ALLOWED_HOSTS = [
    split_domain_port(urlsplit(GRIDEX_URL).netloc)[0],
    *env.get_env_string("GRIDEX_ALLOWED_HOSTS").replace(",", " ").split(),
    *("localhost", "127.0.0.1", "[::1]"),
]
CSRF_TRUSTED_ORIGINS = [GRIDEX_URL]

# gridex does not terminate TLS, so an https GRIDEX_URL implies a reverse proxy.
GRIDEX_BEHIND_PROXY = GRIDEX_URL.startswith("https://")
if GRIDEX_BEHIND_PROXY:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_HOST = urlsplit(GRIDEX_URL).netloc
    SECURE_REDIRECT_EXEMPT = ["^healthz$", "^metrics$"]
    SECURE_HSTS_SECONDS = 365 * 86400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

SECURE_CSP = {
    "default-src": [CSP.SELF],
    # plotly's image export uses data: and blob: URLs.
    "img-src": [CSP.SELF, "data:", "blob:"],
    "object-src": [CSP.NONE],
    "base-uri": [CSP.NONE],
    "form-action": [CSP.SELF],
    "frame-ancestors": [CSP.NONE],
}

LOGIN_URL = "login"
LOGIN_REDIRECT_URL = LOGOUT_REDIRECT_URL = "/"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
]
# Lock out by IP address only, so that an attacker cannot lock an account.
AXES_LOCKOUT_PARAMETERS = ["ip_address"]
AXES_CLIENT_IP_CALLABLE = "gridex_site.auth.get_client_ip"
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=5)
AXES_COOLOFF_MESSAGE = "Too many failed logins from your address. Try again in 5 minutes."
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_DISABLE_ACCESS_LOG = True
AXES_ENABLE_ADMIN = AXES_VERBOSE = False

_database_url = env.get_env_service_url("DATABASE_URL", "postgres", "postgresql")
# If DATABASE_URL is unset, connections must fail rather than reach the system's Postgres.
_database_config = environ.Env.db_url_config(_database_url or "postgres:///gridex?host=/nonexistent")
# JIT compilation and parallel worker startup cost more than gridex's queries take to run.
_database_options = {"connect_timeout": 5, "options": "-c jit=off -c max_parallel_workers_per_gather=0"}
_database_config["OPTIONS"] = _database_options | _database_config.get("OPTIONS", {})
DATABASES = {"default": {**_database_config, "CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}}
REDIS_URL = env.get_env_service_url("REDIS_URL", "redis", "rediss", "redis+socket")

TIME_ZONE = env.get_env_time_zone("GRIDEX_TIME_ZONE")
USE_I18N = False

INSTALLED_APPS = [
    "dashboard",
    "gridex_site",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    # After auth, whose permissions the editors' group needs.
    "exerciser",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    # Pads each compressed response with a header of random length, against BREACH.
    "django_http_compression.middleware.HttpCompressionMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
    "gridex_site.auth.require_login",
    "dashboard.redirects.redirect_merged_sites",
]
ROOT_URLCONF = "gridex_site.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True
WHITENOISE_ROOT = GRIDEX_STATE_DIR / "static"
WHITENOISE_IMMUTABLE_FILE_TEST = r"^/scripts/plotly-"

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django": {"level": "ERROR"}},
}
