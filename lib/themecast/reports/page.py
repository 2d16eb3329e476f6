"""Puts the sections, the styles and Plotly into one file that may load nothing else."""

import json
from base64 import b64encode
from collections.abc import Sequence
from functools import partial
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from themecast.reports import health, labs, predictions, sending, tonight, value
from themecast.reports.alerts import Alert, alerts
from themecast.reports.facts import ReportFacts
from themecast.reports.parts import Figure, PageSection, day_text

NO_CUSTOMER = "This page holds no customer's id or history."


def sections(facts: ReportFacts) -> list[PageSection]:
    has_messages = bool(facts.conf.campaigns or facts.campaigns)
    every = [
        tonight.section(facts),
        value.section(facts) if has_messages and facts.predicts_themes else None,
        predictions.section(facts) if facts.predicts_themes else None,
        sending.section(facts) if has_messages else None,
        tonight.products(facts),
        health.section(facts),
        labs.section(facts),
    ]
    return [section for section in every if section]


def render(facts: ReportFacts) -> str:
    footer = [
        "This page holds one real customer's id and purchases."
        if facts.names_a_customer
        else NO_CUSTOMER,
        currency_note(facts.conf.money_unit),
        "Accuracy, calibration and drift are measured on a fixed sample where there are many "
        "customers.",
    ]
    return render_page(
        subject=f"{facts.as_of:%A} {day_text(facts.as_of)}",
        headline=tonight.headline(facts),
        figures=tonight.figures(facts),
        alerts=alerts(facts),
        sections=sections(facts),
        footer=footer,
    )


def currency_note(unit: str) -> str:
    if unit:
        return f"Values and costs are in {unit}."
    return "Values are in the unit of the campaigns' values; set “currency” to name it."


def render_page(
    *,
    subject: str,
    headline: str,
    figures: Sequence[Figure],
    alerts: Sequence[Alert],
    sections: Sequence[PageSection],
    footer: Sequence[str],
) -> str:
    jinja = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.policies["json.dumps_function"] = partial(json.dumps, default=str, allow_nan=False)
    jinja.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    jinja.filters["base64"] = _base64
    plotly = files("plotly") / "package_data" / "plotly.min.js"
    scripts = [
        path.read_text("utf-8") for path in (plotly, files(__package__) / "templates" / "page.js")
    ]
    return jinja.get_template("page.html").render(
        subject=subject,
        headline=headline,
        figures=figures,
        alerts=alerts,
        sections=sections,
        footer=footer,
        scripts=scripts,
        digests=[_base64(sha256(script.encode()).digest()) for script in scripts],
    )


def _base64(content: bytes) -> str:
    return b64encode(content).decode()
