from django.db import models

MAX_IDENTITY_LENGTH = 255


class Identity(models.Model):
    """A name that test jobs have run under. Rows never expire, since old messages may contain the name."""

    name = models.CharField(max_length=MAX_IDENTITY_LENGTH, primary_key=True)
