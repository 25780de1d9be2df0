"""Select the local pool's slots for a `pool NAME` site, by the same rule as capacity aggregation."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from exerciser.formats.classad.slots import SITE_ATTRIBUTES
from exerciser.models.pools import Pool

# An EP chooses its GLIDEIN_Site, which is inserted into a submit description.
_GLIDEIN_NAME_PATTERN = re.compile(r"\w[\w .@+-]{0,99}")
_MAX_GLIDEIN_SITES = 10


@dataclass(frozen=True)
class SlotSelector:
    site_attributes: tuple[str, ...] = SITE_ATTRIBUTES
    """The first of these attributes that a slot defines is its site name."""
    pool_names: frozenset[str] = frozenset()
    """A slot that defines none of `site_attributes` belongs to the site named after its pool."""
    glidein_sites: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The GLIDEIN_Site values last seen with each casefolded GLIDEIN_ResourceName."""

    def build_site_expression(self, scope: str = "TARGET.") -> str:
        """Return a ClassAd expression for a slot's site name. It is undefined if the slot has none."""
        return f"({' ?: '.join(scope + attribute for attribute in self.site_attributes)})"

    def includes_unnamed_slots(self, name: str) -> bool:
        return name.casefold() in self.pool_names

    def build_requirement(self, name: str) -> str:
        site = self.build_site_expression()
        return (
            f'({site} ?: "{name}") == "{name}"'
            if self.includes_unnamed_slots(name)
            else f'{site} == "{name}"'
        )

    def build_desired_sites(self, name: str) -> str:
        """Return the DESIRED_Sites expression, by which a glideinWMS frontend requests glideins.

        The frontend evaluates it without a slot, and gets the list. A glidein's START gets its own
        GLIDEIN_Site, so that an incomplete list never blocks a match that Requirements allows.
        """
        return f'TARGET.GLIDEIN_Site ?: "{",".join(self.glidein_sites.get(name.casefold(), [name]))}"'


def record_glidein_sites(pool: Pool, name_pairs: Iterable[tuple[str, ...]]) -> None:
    """Update `pool.glidein_sites` from each slot's (GLIDEIN_ResourceName, GLIDEIN_Site)."""
    observed: dict[str, list[str]] = {}
    for resource_name, site_name in sorted(set(name_pairs)):
        if all(map(_GLIDEIN_NAME_PATTERN.fullmatch, (resource_name, site_name))):
            site_names = observed.setdefault(resource_name.casefold(), [])
            site_names.append(site_name)
            del site_names[_MAX_GLIDEIN_SITES:]
    if (merged := pool.glidein_sites | observed) != pool.glidein_sites:
        Pool.objects.filter(pk=pool.pk).update(glidein_sites=merged)


def load_slot_selector() -> SlotSelector:
    pools = Pool.objects.filter(site=None).values_list("name", "site_attribute", "glidein_sites", named=True)
    custom_attributes = [pool.site_attribute for pool in pools if pool.site_attribute]
    return SlotSelector(
        tuple(dict.fromkeys([*custom_attributes, *SITE_ATTRIBUTES])),
        frozenset(pool.name.casefold() for pool in pools),
        {name: site_names for pool in pools for name, site_names in pool.glidein_sites.items()},
    )
