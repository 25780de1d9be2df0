from django.db import models


class Simulation(models.Model):
    """The inputs that determine a simulated site's history, and the end of the part that is stored."""

    site = models.OneToOneField("Site", models.CASCADE, primary_key=True, related_name="+")
    number = models.BigIntegerField()
    seed = models.BigIntegerField()
    interval = models.IntegerField()
    created_at = models.BigIntegerField()
    last_sample_at = models.BigIntegerField()
