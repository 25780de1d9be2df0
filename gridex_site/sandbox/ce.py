"""A private HTCondor-CE on loopback, for the sandbox and for tests."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from exerciser.core.periods import DAY, get_current_timestamp
from gridex_site.home import write_file_atomically
from gridex_site.sandbox.authority import TOKEN_ISSUER, TOKEN_SUBJECT, PrivateAuthority, write_service_secret
from gridex_site.sandbox.pool import PrivateGrid
from gridex_site.stack.account import create_service_directory, get_service_account
from gridex_site.stack.process import ManagedService


class PrivateCE(PrivateGrid):
    """A collector, a schedd and a job router that accept SciTokens on a port of their own.

    Jobs are routed to the schedd `batch_schedd` of `pool`. The pool's access point trusts `authority`.
    """

    def __init__(self, pool: PrivateGrid, batch_schedd: str, config: str = "", name: str = "ce") -> None:
        super().__init__(pool.directory / name, config=config, mount_directory=pool.directory)
        self.service.name = "HTCondor-CE"
        self.authority = PrivateAuthority(pool.directory / "authority")
        self.certificate_lifetime = 365 * DAY
        self._pool, self._batch_schedd = pool, batch_schedd
        self._base_daemon_names = ["COLLECTOR", "SCHEDD", "JOB_ROUTER"]

    @property
    def address(self) -> str:
        """HOST:PORT, which is both a site's resource and a token's audience."""
        return self.collector_address

    def prepare_service(self) -> ManagedService:
        """Call after the pool's `prepare_service`, which chooses its port and issues its token."""
        self.authority.write_ca_certificate()
        self.authority.write_host_certificate(self.directory / "host.pem", lifetime=self.certificate_lifetime)
        self.write_map_file([TOKEN_SUBJECT])
        self._seed_key_cache()
        service = super().prepare_service()
        # The job router and the schedd authenticate to the pool with the pool's token.
        token_directory = f"tokens-{get_service_account().pw_name}"
        pool_token = (self._pool.directory / token_directory / "grid").read_text()
        write_service_secret(self.directory / token_directory / "pool", pool_token)
        return service

    def get_token_path(self, name: str) -> Path:
        return self.directory / f"{name}.token"

    def write_token(self, name: str, **claims: Any) -> Path:
        """Create or renew the token file `name`. The CE accepts it, unless `claims` override a default."""
        path = self.get_token_path(name)
        self.authority.write_token(path, **{"audience": self.address, **claims})
        return path

    def write_map_file(self, subjects: Sequence[str]) -> None:
        """Map `subjects` to the service account. A running CE reads the file on `reconfigure`."""
        user = f"{get_service_account().pw_name}@localhost"
        lines = [f"SCITOKENS {TOKEN_ISSUER},{subject} {user}\n" for subject in subjects]
        write_file_atomically(self.directory / "mapfile", "".join(lines), mode=0o644)

    def _seed_key_cache(self) -> None:
        """Store the issuer's keys where libSciTokens caches them, so that no issuer has to run."""
        cache_directory = self.directory / "key-cache"
        (cache_directory / "scitokens").mkdir(parents=True, exist_ok=True)
        expiry = get_current_timestamp() + 3650 * DAY
        keys = {"jwks": self.authority.build_jwks(), "next_update": expiry, "expires": expiry}
        with closing(sqlite3.connect(cache_directory / "scitokens/scitokens_cpp.sqllite")) as cache, cache:
            cache.execute("CREATE TABLE IF NOT EXISTS keycache (issuer text PRIMARY KEY, keys text)")
            cache.execute("REPLACE INTO keycache VALUES (?, ?)", (TOKEN_ISSUER, json.dumps(keys)))
        create_service_directory(cache_directory)

    def _build_role_config_lines(self) -> list[str]:
        return [
            f"POOL_DIR = {self._pool.directory}",
            f"POOL_COLLECTOR = {self._pool.collector_address}",
            f"BATCH_SCHEDD = {self._batch_schedd}",
            Path(__file__).with_name("ce.conf").read_text(),
        ]

    def _list_expected_ads(self) -> list[str]:
        return ["Scheduler 127.0.0.1"]
