from exerciser.models.sites import Institution


def get_or_create_institution(name: str) -> Institution | None:
    """Get or create the institution `name`, ignoring case. Return None if `name` is blank."""
    institution = Institution(name=name)
    if not name.strip():
        return None
    institution.clean_fields(exclude=["slug"])
    name = " ".join(name.split())
    return Institution.objects.get_or_create(name__iexact=name, defaults={"name": name})[0]
