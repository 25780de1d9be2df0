import gc
import os
from importlib import import_module

from django.conf import settings
from django.core.wsgi import get_wsgi_application

from dashboard.charts.plotly_js import collect_bundle

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "gridex_site.settings")
# WhiteNoise indexes its files when the application is created.
collect_bundle()
application = get_wsgi_application()
# Import the views before forking, so that workers share them and the first request is not delayed.
import_module(settings.ROOT_URLCONF)
# Garbage collection writes to every object, which would defeat copy-on-write after the fork.
gc.freeze()
