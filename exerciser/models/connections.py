from django.db import models


class ConnectionCheck(models.Model):
    """The latest staged check of the connection from a site's access point to its CE."""

    site = models.OneToOneField("Site", models.CASCADE, primary_key=True, related_name="+")
    checked_at = models.BigIntegerField()
    resource = models.TextField()
    credential_digest = models.CharField(max_length=32, blank=True)
    probe_test_id = models.CharField(max_length=64, blank=True)
    passed_stages = models.JSONField(default=list)
    failed_stage = models.TextField(blank=True)
    is_local = models.BooleanField(
        default=False, help_text="Whether the fault is on the access point's side."
    )
    is_confirmed = models.BooleanField(
        default=False, help_text="Whether test jobs or the token's claims also show a problem."
    )
    last_nonlocal_at = models.BigIntegerField(default=0, help_text="The last check without a local fault.")
    cause = models.TextField(blank=True)
    evidence = models.TextField(blank=True)
    remedy = models.TextField(blank=True)
    private_detail = models.TextField(blank=True)
    certificate_expires_at = models.BigIntegerField(null=True)

    @property
    def has_confirmed_failure(self) -> bool:
        """Test jobs can succeed although a check fails, for example on a cached security session."""
        return self.is_confirmed and bool(self.failed_stage)

    @property
    def has_local_failure(self) -> bool:
        return self.is_confirmed and self.is_local
