"""Submit admin forms as a browser would."""

from bs4 import BeautifulSoup


def read_form_data(response):
    """Return the values that a browser submits for the unedited main form of `response`."""
    data = {"_save": "Save"}
    form = BeautifulSoup(response.text, "html.parser").select_one("#content form[method=post]")
    for element in form.select("input[name], select[name], textarea[name]"):
        name, input_type = element["name"], element.get("type")
        if element.has_attr("disabled") or input_type == "submit":
            continue
        if element.name == "select":
            options = element.select("option[selected]")
            if not options and not element.has_attr("multiple"):
                options = element.select("option")[:1]
            data[name] = [option["value"] for option in options]
        elif element.name == "textarea":
            data[name] = element.text.removeprefix("\n").replace("\r\n", "\n").replace("\n", "\r\n")
        elif input_type not in ("checkbox", "radio") or element.has_attr("checked"):
            data[name] = element.get("value", "on" if input_type == "checkbox" else "")
    return data


def get_admin_url(instance, view="change"):
    return f"/admin/{instance._meta.app_label}/{instance._meta.model_name}/{instance.pk}/{view}/"


def extract_text(response, selector="#main"):
    return " ".join(BeautifulSoup(response.text, "html.parser").select_one(selector).get_text(" ").split())
