"""Generate seeded logs, and split them into files that overlap and repeat."""

from itertools import pairwise

from tests.exerciser.jobs.logs import format_event

# Events joined with "+" have the same timestamp.
FAILED_ATTEMPTS = [
    "start evict",
    "start error+shadow+hold release",
    "hold release",
    "start shadow=Lost",
    "start reconnect_failed",
]
LAST_ATTEMPTS = ["start exit", "start exit=2", "start signal", "start policy", "hold policy", "start abort"]
TRIGGER_CODES = {"start": 1, "exit": 5, "evict": 4}


def generate_log_events(rng, job_count=4):
    """Return the text of each event of a clean log. Each job id is used by two consecutive jobs."""
    timed_events = []
    for job in range(1, job_count + 1):
        time = rng.randrange(600)
        for host in ("192.0.2.1", "192.0.2.2"):
            resource = rng.choice([None, None, "arc a", "arc b"])
            has_ads = not resource and rng.random() < 0.7
            outage = [f"down={resource}", f"up={resource}"] * rng.randrange(2) if resource else []
            attempts = [*rng.choices(FAILED_ATTEMPTS, k=rng.randrange(3)), rng.choice(LAST_ATTEMPTS)]
            steps = [
                (spec, "") for spec in (f"submit={host}", *outage, *[f"grid={resource}"] * bool(resource))
            ]
            for attempt in attempts:
                site = rng.choice(["A", "B", "Unknown"])
                steps += [(spec, site) for spec in attempt.split()]
            for step, site in steps:
                # Different jobs never share a second: see `_assign_ticks` for the order of their outages.
                time += rng.randrange(1, 100) * job_count + (job - time) % job_count
                for spec in step.split("+"):
                    timed_events.append((time, format_event(spec, time, job)))
                    if has_ads and spec in TRIGGER_CODES:
                        trigger = f"\nTriggerEventTypeNumber = {TRIGGER_CODES[spec]}"
                        timed_events.append((time, format_event(f"ad={site}", time, job, trigger)))
    return [text for _, text in sorted(timed_events, key=lambda timed_event: timed_event[0])]


def split_into_files(rng, events):
    """Return shuffled files that together have all `events`: rotated, overlapping, repeated and joined."""
    bounds = [0, *sorted(rng.sample(range(1, len(events)), rng.randint(1, 5))), len(events)]
    pieces = [events[max(0, start - rng.choice([0, 0, 1, 9])) : stop] for start, stop in pairwise(bounds)]
    for _ in range(rng.randrange(3)):
        pieces.append(events[slice(*sorted(rng.sample(range(len(events) + 1), 2)))])
    pieces += rng.sample(pieces, rng.randrange(2))
    rng.shuffle(pieces)
    files = []
    for piece in pieces:
        files.append((files.pop() if files and rng.random() < 0.3 else "") + "".join(piece))
    return files
