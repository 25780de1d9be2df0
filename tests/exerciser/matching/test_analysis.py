import json

from hypothesis import given
from hypothesis import strategies as st

from exerciser.condor.match_ads import serialize_slot_ads
from exerciser.matching.analysis import analyze_job_match
from exerciser.matching.presentation import AnalysisFormatter, format_outline_lines
from exerciser.matching.results import RequestReduction, SlotClass
from exerciser.matching.site_result import classify_site_match
from exerciser.models.matching import MatchStatus
from tests.exerciser.matching.pools import build_busy_attributes, build_classad, build_static_slot

NOW = 1_800_000_000
RESOURCE_LIMITS = (
    "MY.Cpus > 0 && TARGET.RequestCpus <= MY.Cpus && MY.Memory > 0 && TARGET.RequestMemory <= MY.Memory"
)


def build_job(**texts):
    requirements = 'TARGET.OpSys == "LINUX" && TARGET.Memory >= RequestMemory'
    return build_classad(
        **{"Owner": '"bob"', "RequestCpus": 1, "RequestMemory": 2048, "Requirements": requirements, **texts}
    )


def build_slot(**texts):
    return build_static_slot(0, **texts)


def build_partitionable_slot(**texts):
    resources = {
        "SlotType": '"Partitionable"',
        "Cpus": 8,
        "TotalSlotCpus": 8,
        "Memory": 8192,
        "TotalSlotMemory": 8192,
    }
    policy = {"Requirements": "START && (WithinResourceLimits)", "WithinResourceLimits": RESOURCE_LIMITS}
    return build_slot(**resources | policy | texts)


def analyze_slots(*slots, **job_texts):
    return analyze_job_match(build_job(**job_texts), serialize_slot_ads(slots), NOW)


def get_class_counts(analysis):
    return {slot_class.name: count for slot_class, count in analysis.counts.items() if count}


def format_analysis(analysis, is_private=True):
    return "\n".join(format_outline_lines(AnalysisFormatter(analysis, is_private=is_private).build_outline()))


def test_slot_is_assigned_to_first_applicable_class():
    analysis = analyze_slots(
        build_partitionable_slot(Memory=1024, State='"Drained"'),
        build_slot(OpSys='"WINDOWS"', START="false"),
        build_slot(START="false", State='"Owner"'),
        build_slot(GLIDEIN_ToRetire=NOW - 1, **build_busy_attributes()),
        build_slot(**build_busy_attributes()),
        build_slot(GLIDEIN_ToRetire=NOW + 60),
    )
    assert list(analysis.counts.values()) == [1] * 6


def test_unavailable_slots_are_grouped_by_state():
    retiring = build_busy_attributes() | {"Activity": '"Retiring"'}
    analysis = analyze_slots(
        build_slot(Draining="true"),
        build_slot(State='"Drained"'),
        build_slot(**retiring),
        build_slot(State='"Owner"'),
    )
    groups = {group.reason: group.slot_count for group in analysis.groups[SlotClass.UNAVAILABLE]}
    assert groups == {"draining": 2, "retiring": 1, "in Owner state": 1}


def test_partitionable_slot_reports_only_insufficient_resource():
    analysis = analyze_slots(
        build_partitionable_slot(Cpus=2, Memory=1024), build_partitionable_slot(Cpus=0, Memory=4096)
    )
    assert {group.reason for group in analysis.groups[SlotClass.INSUFFICIENT_RESOURCES]} == {
        "short of Memory",
        "short of Cpus",
    }
    assert get_class_counts(analysis) == {"INSUFFICIENT_RESOURCES": 2}
    assert "the slot's TotalSlotMemory is 8192" in format_analysis(analysis)


def test_partitionable_slot_that_cannot_match_when_empty_is_rejected():
    too_small = build_partitionable_slot(Memory=512, TotalSlotMemory=1024)
    assert get_class_counts(
        analyze_slots(too_small, build_partitionable_slot(Memory=512, START="false"))
    ) == {"REJECTED_BY_JOB": 2}


def test_partitionable_slot_without_policy_has_resource_limits():
    slot = build_partitionable_slot(Cpus=0, Requirements=None, START=None, WithinResourceLimits=None)
    analysis = analyze_slots(slot)
    assert get_class_counts(analysis) == {"INSUFFICIENT_RESOURCES": 1}
    assert analysis.no_policy_count == 1


def test_empty_slot_evaluation_restores_assigned_gpus():
    gpus = {"GPUs": 0, "TotalSlotGPUs": 1, "AvailableGPUs": "{}", "AssignedGPUs": '"GPU-1"'}
    slots = [
        build_partitionable_slot(**gpus, GPUs_GPU_1=f"[Capability = {capability}]")
        for capability in (8.0, 6.0)
    ]
    requirements = "countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= RequestGPUs"
    analysis = analyze_slots(*slots, RequestGPUs=1, RequireGPUs="Capability > 7", Requirements=requirements)
    assert get_class_counts(analysis) == {"INSUFFICIENT_RESOURCES": 1, "REJECTED_BY_JOB": 1}
    assert analysis.groups[SlotClass.INSUFFICIENT_RESOURCES][0].reason == "short of GPUs"


def test_failing_clause_is_resolved_through_references():
    policy = {
        "START": "IsOpen && IsLocal =?= true",
        "IsOpen": "true",
        "IsLocal": "Cpus > 0 && Owner == Friend",
    }
    lines = format_analysis(
        analyze_slots(build_slot(**policy, Friend='"alice"'), build_slot(**policy, Friend='"carol"'))
    )
    assert "2  Owner == Friend  (in the slot's START > IsLocal)" in lines
    assert 'the job\'s Owner is "bob"' in lines
    assert 'the slot\'s Friend is "alice" or "carol"' in lines
    assert "IsOpen" not in lines


def test_undefined_attribute_in_disjunction_is_reported():
    lines = format_analysis(
        analyze_slots(build_slot(START="IsShort || false", IsShort="TARGET.MaxHours < 12"))
    )
    assert "the slot's IsShort is undefined, from TARGET.MaxHours < 12" in lines
    assert "the job's MaxHours is undefined" in lines


def test_only_evaluated_conditional_branch_is_reported():
    start = "ifThenElse(Cpus > 1, RequestCpus > 1, Owner is undefined)"
    groups = analyze_slots(build_slot(START=start), build_slot(START=start, Cpus=2)).groups[
        SlotClass.REJECTING_JOB
    ]
    assert {(group.reason.text, group.slot_count) for group in groups} == {
        ("RequestCpus > 1", 1),
        ("Owner is undefined", 1),
    }


def test_many_numeric_values_are_formatted_as_range():
    assert "Memory is 100 to 900" in format_analysis(
        analyze_slots(*(build_slot(Memory=size) for size in range(100, 1000, 100)))
    )


def test_circular_references_terminate():
    assert get_class_counts(analyze_slots(build_slot(START="A", A="B && true", B="A"))) == {
        "REJECTING_JOB": 1
    }


def test_dynamic_reference_is_evaluated_per_slot():
    start = 'eval(strcat("Allow_", TARGET.Owner))'
    slots = build_slot(START=start, Allow_bob="true"), build_slot(START=start, Allow_bob="false")
    assert get_class_counts(analyze_slots(*slots)) == {"REJECTING_JOB": 1, "FREE": 1}


def test_suggestion_counts_only_slots_with_no_other_failure():
    doubly_rejected = [build_slot(OpSys='"WINDOWS"', START="false")] * 9
    busy = [build_slot(OpSys='"WINDOWS"', **build_busy_attributes())] * 5
    suggestion = analyze_slots(
        *doubly_rejected, *busy, *[build_slot(START='Owner == "alice"')] * 2
    ).suggestion
    assert (suggestion.target.text, suggestion.freed_count) == ('Owner == "alice"', 2)
    assert analyze_slots(*doubly_rejected).suggestion is None


def test_request_reduction_resolves_job_and_slot_clauses():
    suggestion = analyze_slots(
        build_partitionable_slot(Memory=1024),
        build_partitionable_slot(Memory=1500),
        build_partitionable_slot(Memory=0),
    ).suggestion
    assert (suggestion.target, suggestion.freed_count) == (RequestReduction("Memory", 1024), 2)


def test_request_reduction_ignores_outlier_slot():
    suggestion = analyze_slots(
        build_partitionable_slot(Memory=3), *[build_partitionable_slot(Memory=1024)] * 40
    ).suggestion
    assert (suggestion.target, suggestion.freed_count) == (RequestReduction("Memory", 1024), 40)


def test_ineffective_request_reduction_is_not_suggested():
    assert analyze_slots(build_slot(Memory=1024, START="RequestMemory > 1500")).suggestion is None
    suggestion = analyze_slots(build_slot(Memory=8192, START="RequestMemory > Memory / 2")).suggestion
    assert suggestion.target.text == "RequestMemory > Memory / 2"


def test_free_slots_report_last_rejection_reason():
    assert "is: insufficient priority." in format_analysis(
        analyze_slots(build_slot(), LastRejMatchReason='"insufficient priority "')
    )


def test_public_output_redacts_user_names_and_paths():
    start = 'regexp("^alice", Owner) || ProjectName == "x" || Iwd == "/home/carol"'
    analysis = analyze_slots(
        build_slot(START=start), build_slot(OpSys='"WINDOWS"'), Iwd='"/home/bob"', ProjectName="Owner"
    )
    public = json.dumps(
        [AnalysisFormatter(analysis, is_private=False).build_outline(), classify_site_match(analysis)]
    )
    assert [word for word in ("alice", "bob", "carol", "home") if word in public] == []
    assert 'OpSys is "WINDOWS"' in format_analysis(analysis, is_private=False)
    assert "alice" in format_analysis(analysis)


def test_control_characters_in_slot_values_are_removed():
    lines = format_analysis(
        analyze_slots(build_slot(OpSys=r'"\033[2J\377"'), build_slot(OpSys=r'"\302\233 2J"'))
    )
    assert lines.replace("\n", "").isprintable()


def test_site_status_is_no_match_only_for_permanent_rejections():
    rejecting, drained = build_slot(START="false"), build_slot(State='"Drained"', Requirements="false")
    slots_by_status = {
        MatchStatus.NO_EPS: [],
        MatchStatus.NO_MATCH: [rejecting, drained],
        MatchStatus.DRAINING: [drained],
        MatchStatus.FULL: [rejecting, build_partitionable_slot(Cpus=0)],
        MatchStatus.FREE: [rejecting, build_slot(**build_busy_attributes()), build_slot()],
    }
    assert [classify_site_match(analyze_slots(*slots))[0] for slots in slots_by_status.values()] == list(
        slots_by_status
    )


def test_owner_state_slots_give_draining_status():
    in_use, windows = (
        build_slot(State='"Owner"', START="KeyboardIdle > 900", KeyboardIdle=3),
        build_slot(OpSys='"WINDOWS"'),
    )
    assert classify_site_match(analyze_slots(in_use, windows))[0] == MatchStatus.DRAINING


def test_rejection_evidence_includes_public_attribute_values():
    _, evidence, remedy = classify_site_match(
        analyze_slots(build_slot(START='TARGET.ProjectName =?= "Local"'), ProjectName='"gridex"')
    )
    assert evidence == (
        'TARGET.ProjectName =?= "Local" in the slot\'s START rules out its only slot, '
        'as the job\'s ProjectName is "gridex"'
    )
    assert remedy == "ask the site to admit test jobs there"


def test_separators_in_attribute_values_are_preserved():
    slot = build_slot(
        Note='"a; START = false"', Inner="[a = 1; START = false]", START="Inner.a == size(Note) - 15"
    )
    assert get_class_counts(analyze_slots(slot)) == {"FREE": 1}


def build_expression_strategy(names):
    atoms = st.sampled_from(["true", "false", "undefined", "error", "0", "2", '"a"', *names])
    templates = [
        "{} && {}",
        "({}) && ({})",
        "{} || {}",
        "{} =?= {}",
        "{} < {}",
        "{} >= {}",
        "({}) ?: ({})",
        "!({}) && {}",
    ]
    templates += ["ifThenElse({}, {}, {})", "({} ? {} : {})", "{} =?= true && {}"]
    return st.recursive(
        atoms,
        lambda inner: st.builds(str.format, st.sampled_from(templates), inner, inner, inner),
        max_leaves=8,
    )


VALUES = st.sampled_from([None, "true", "false", "1", "1.0", "3", "-2", "2.5", '"a"'])
SIMPLE_EXPRESSIONS = build_expression_strategy(["x", "MY.x", "TARGET.x", "y", "TARGET.y"])
POLICY_EXPRESSIONS = build_expression_strategy(["x", "TARGET.x", "MY.y", "p", "MY.p", "TARGET.p"])
ADS = st.builds(
    build_classad, Requirements=POLICY_EXPRESSIONS, p=st.none() | SIMPLE_EXPRESSIONS, x=VALUES, y=VALUES
)


@given(ADS, ADS, st.lists(st.tuples(VALUES, VALUES, st.none() | SIMPLE_EXPRESSIONS), min_size=1, max_size=8))
def test_class_counts_equal_per_slot_classad_matching(job_ad, policy, variations):
    slots = [
        build_classad(Requirements=repr(policy.lookup("Requirements")), x=x, y=y, p=p)
        for x, y, p in variations
    ]
    rejected_count = sum(not slot.matches(job_ad) for slot in slots)
    free_count = sum(slot.symmetricMatch(job_ad) for slot in slots)
    analysis = analyze_job_match(job_ad, serialize_slot_ads(slots), NOW)
    assert analysis.counts[SlotClass.REJECTED_BY_JOB] == rejected_count
    assert analysis.counts[SlotClass.REJECTING_JOB] == len(slots) - rejected_count - free_count
    assert analysis.counts[SlotClass.FREE] == free_count
    assert format_analysis(analysis)
