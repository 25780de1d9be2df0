"""Derive a public site name from a grid resource string, which may contain logins, options and paths."""

import re

_BATCH_TYPES = "pbs|lsf|sge|slurm|nqs|naregi|blah|infn"
_OTHER_TYPES = "condor|arc|nordugrid|cream|unicore|gt[245]|globus|ec2|gce|azure|boinc"
# Site names from other sources, such as "Physics @ UW" or "ce1@example.org", must not match.
_PRIVATE_RESOURCE_PATTERN = re.compile(
    rf"(?:batch|{_BATCH_TYPES}|{_OTHER_TYPES}) (?:-|.*(?:[@/\\?=~]| -\S))"
    r"|(?!pool )\w+ (?:.*(?:\w@\w|://)|(?:.* )?(?:--|~?/)\w)"
    r"|\S*(?:/jobmanager|:/)",
    re.IGNORECASE,
)
# The only argument of an `azure` resource is a subscription id. A site name such as "Azure West" has none.
_AZURE_RESOURCE_PATTERN = re.compile(r"azure \W?[\da-f]{8}-?[\da-f]{4}", re.IGNORECASE)
_OPTION_PATTERN = re.compile(r"""(?<!\S)(?:--rgahp-no\S*|-\S*=\S*|-\S*(?: (?:"[^"]*"|'[^']*'|[^-\s]\S*))?)""")
_ADDRESS_PATTERN = re.compile(
    r"(\w+://)?(?:[^/]*@)?((?:\w[\w.-]*|\[[\da-fA-F:]+\])(?::\d{1,5}\b)?(?:/jobmanager[\w-]*|/arex\b)?)"
)


def derive_public_site_name(name: str) -> str:
    """Return only the type and the addresses of a grid resource string. Return other names unchanged."""
    text = " ".join(name.split())
    if _AZURE_RESOURCE_PATTERN.match(text):
        return "azure"
    if not _PRIVATE_RESOURCE_PATTERN.match(text):
        return name
    if not re.match(r"\w+ ", text):
        return _extract_address(text.split()[0])
    grid_type, *arguments = _OPTION_PATTERN.sub("", text).split()
    argument_count = 2 if grid_type.lower() in ("batch", "condor") else 1
    return " ".join(filter(None, [grid_type, *map(_extract_address, arguments[:argument_count])]))


def _extract_address(word: str) -> str:
    """Return the scheme, host, port and service of `word`, or an empty string if it is a local path."""
    word = word.removeprefix("<")
    if "@" in word:
        # A password may contain a slash. The subject in a Globus contact may contain an e-mail address.
        word = re.sub(r"^(\w+://)?[\w.%+-]+:(?!\d*[:/]).*@", r"\1", word)
    match = _ADDRESS_PATTERN.match(word)
    is_relative_path = match and re.fullmatch(r"[\w-]+", match[0]) and word[match.end() :].startswith("/")
    return "" if not match or is_relative_path else (match[1] or "") + match[2]
