"""What a count says under a grading scheme, and what it does not."""

import math
import tomllib
from importlib import resources

from pydantic import BaseModel

from histoscope.errors import OptionError
from histoscope.mitoses.hotspot import Fields, Hotspot


class Band(BaseModel, frozen=True):
    from_count: int
    score: str
    decides: str


class Scheme(BaseModel, frozen=True):
    name: str
    title: str
    area_mm2: float
    source: str
    not_assessed: str
    bands: list[Band]


class Grading(BaseModel, frozen=True):
    """A scheme's mitotic score. It is never a grade, and it is None where the counted area cannot give one."""

    scheme: str
    reviewed: bool
    provisional_score: str | None
    median_count: int
    statement: str
    title: str
    source: str
    not_assessed: str
    cut_offs: list[int]
    """The counts at which the score rises. Empty if they do not apply to the counted area."""


def scheme_named(name: str) -> Scheme:
    schemes = tomllib.loads(resources.files("histoscope.mitoses").joinpath("schemes.toml").read_text("utf-8"))
    if name.lower() not in schemes:
        raise OptionError(f"There is no scheme called {name!r}. Choose from: {', '.join(schemes)}.")
    return Scheme(name=name.lower(), **schemes[name.lower()])


def score_count(scheme: Scheme, hotspot: Hotspot, fields: Fields, *, asked_area_mm2: float) -> Grading:
    """Score a count that nobody has reviewed."""
    band = [band for band in scheme.bands if band.from_count <= hotspot.count][-1]
    is_own_area = math.isclose(asked_area_mm2, scheme.area_mm2, rel_tol=1e-3)
    is_short = hotspot.shape == "all_tissue"
    score = None
    if not is_own_area:
        statement = f"No score: the scheme counts in {scheme.area_mm2:g} mm², not in {asked_area_mm2:g} mm²."
    elif is_short and band != scheme.bands[-1]:
        statement = (
            f"No score: there is only {hotspot.area_mm2:.3g} of the scheme's {scheme.area_mm2:g} mm², "
            "and the missing area could raise it."
        )
    else:
        score = band.score
        beside = (
            "More tissue could only raise the count." if is_short else f"The median field holds {fields.median_count}."
        )
        statement = f"Provisional score: {score}. It needs review. {band.decides} {beside}"
    return Grading(
        scheme=scheme.name,
        reviewed=False,
        provisional_score=score,
        median_count=fields.median_count,
        statement=statement,
        title=scheme.title,
        source=scheme.source,
        not_assessed=scheme.not_assessed,
        cut_offs=[band.from_count for band in scheme.bands[1:]] if is_own_area else [],
    )
