"""A synthetic Topology registry, which can be written as a checkout or as the service's documents."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.etree.ElementTree import Element, SubElement, tostring

import yaml

CONTACT_NAME = "Synthetic Contact"


class SyntheticRegistry:
    def __init__(self):
        self.groups, self.downtimes, self.projects = {}, {}, {}

    def add_resource(self, name, group="North", facility="North University", service="CE", **values):
        contacts = {"Security Contact": {"Primary": {"Name": CONTACT_NAME}}}
        defaults = {"FQDN": f"{name}.example.org", "Services": {service: {}}, "ContactLists": contacts}
        self.groups.setdefault((facility, group), {})[name] = defaults | values

    def add_downtime(self, downtime_id, resource, **values):
        self.downtimes[downtime_id] = {
            "ID": downtime_id, "ResourceName": resource, "Class": "SCHEDULED", "Severity": "Outage",
            "StartTime": "Mar 1, 2090 15:00 UTC", "EndTime": "Mar 2, 2090 15:00 UTC",
            "Services": ["CE"], "Description": "Power work",
        } | values  # fmt: skip

    def add_project(self, name, organization, institution_id="", field="Physics"):
        self.projects[name] = {
            "Name": name, "Organization": organization, "InstitutionID": institution_id,
            "FieldOfScience": field, "PIName": CONTACT_NAME,
        }  # fmt: skip

    def write_checkout(self, directory):
        files = {f"projects/{name}.yaml": values for name, values in self.projects.items()}
        files["projects/_CAMPUS_GRIDS.yaml"] = {"Example": 1}
        downtimes_by_resource = {}
        for downtime in self.downtimes.values():
            downtimes_by_resource.setdefault(downtime["ResourceName"], []).append(downtime)
        for (facility, group), resources in self.groups.items():
            prefix = f"topology/{facility}/Campus"
            files[f"topology/{facility}/FACILITY.yaml"] = {"InstitutionID": f"id/{facility.split()[0]}"}
            files[f"{prefix}/SITE.yaml"] = {"ID": 1}
            files[f"{prefix}/{group}.yaml"] = {"SupportCenter": "Help Desk", "Resources": resources}
            downtimes = [entry for name in resources for entry in downtimes_by_resource.get(name, [])]
            files[f"{prefix}/{group}_downtime.yaml"] = downtimes
        for name, values in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(yaml.dump(values, Dumper=yaml.CSafeDumper, allow_unicode=True))
        return [str(directory)]

    def build_documents(self):
        groups = [
            {
                "GroupName": group,
                "Facility": {"Name": facility, "InstitutionID": f"id/{facility.split()[0]}"},
                "Site": {"Name": "Campus"},
                "SupportCenter": {"Name": "Help Desk"},
                "Resources": {"Resource": [_convert_entry(v) | {"Name": k} for k, v in resources.items()]},
            }
            for (facility, group), resources in self.groups.items()
        ]
        downtimes = {
            "PastDowntimes": {},
            "FutureDowntimes": {"Downtime": list(map(_convert_entry, self.downtimes.values()))},
        }
        return {
            "/rgsummary/xml": _format_xml("ResourceSummary", {"ResourceGroup": groups}),
            "/rgdowntime/xml?downtime_attrs_showpast=all": _format_xml("Downtimes", downtimes),
            "/miscproject/xml": _format_xml("Projects", {"Project": list(self.projects.values())}),
        }

    def write_documents(self, directory):
        """Write the resources and downtimes as XML, and the projects as JSON."""
        summary, downtimes, _ = self.build_documents().values()
        files = {
            "downtimes.xml": downtimes,
            "summary.xml": summary,
            "projects.json": json.dumps(self.projects).encode(),
        }
        directory.mkdir(exist_ok=True)
        for name, data in files.items():
            (directory / name).write_bytes(data)
        return [str(directory / name) for name in files]


@contextmanager
def serve_documents(documents):
    """Yield the base URL of a loopback server for `documents`, which maps paths to bodies."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in documents else 503)
            self.end_headers()
            self.wfile.write(documents.get(self.path, b""))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _convert_entry(values):
    return values | {
        "Services": {"Service": [{"Name": name} for name in values["Services"]]},
        "FQDNAliases": {"FQDNAlias": values.get("FQDNAliases", [])},
    }


def _format_xml(tag, values):
    return tostring(_fill_element(Element(tag), values), "utf-8")


def _fill_element(element, value):
    if not isinstance(value, dict):
        element.text = str(value)
        return element
    for tag, children in value.items():
        for child in children if isinstance(children, list) else [children]:
            _fill_element(SubElement(element, tag.replace(" ", "")), child)
    return element
