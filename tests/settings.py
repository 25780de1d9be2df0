import os
import tempfile

# Isolate tests and their subprocesses from any running stack or HTCondor pool.
os.environ["GRIDEX_HOME"] = tempfile.mkdtemp(prefix="gridex-test-")
os.environ["CONDOR_CONFIG"] = os.devnull

from gridex_site.settings import *  # noqa: F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
SECRET_KEY = "for tests only"
