from exerciser.core.periods import to_local_datetime
from exerciser.models.health import Downtime


def load_active_downtimes(now: int) -> dict[int, Downtime]:
    """Return the downtimes active at `now` by site id. If several overlap, use the one that ends last."""
    current_time = to_local_datetime(now)
    downtimes = Downtime.objects.filter(start__lte=current_time, end__gt=current_time).order_by("end")
    return {downtime.site_id: downtime for downtime in downtimes}
