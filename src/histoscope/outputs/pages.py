"""Filling the templates."""

import base64
from functools import cache

import jinja2

from histoscope.store.mitoses import MitosesRecord

_SEARCHED = {
    "all_tissue": "All tissue was searched, tumour or not.",
    "region": "Only the given region was searched.",
    "everywhere": "All tissue was searched, tumour or not. With no slide or region, every position was valid.",
}


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def what_was_searched(record: MitosesRecord) -> str:
    return _SEARCHED[record.searched]


def verdict(record: MitosesRecord) -> str:
    """How far a count can be trusted, in the words that every output uses."""
    if record.grading and record.grading.provisional_score:
        return record.grading.statement
    median = f" The median field holds {record.fields.median_count}." if record.hotspot.shape != "all_tissue" else ""
    no_score = f" {record.grading.statement}" if record.grading else ""
    return f"This count is provisional and needs review.{median}{no_score}"


def area_text(area_mm2: float) -> str:
    return f"{area_mm2:,.0f} mm²" if area_mm2 >= 100 else f"{area_mm2:.3g} mm²"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("histoscope.outputs"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"area": area_text, "base64": lambda content: base64.b64encode(content).decode()}
    environment.globals |= {"verdict": verdict, "what_was_searched": what_was_searched}
    return environment
