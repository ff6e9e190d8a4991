"""Setting whole cases aside."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from histoscope.errors import OptionError
from histoscope.inputs.labelled_images import LabelledImage

_HELD_OUT_SHARE = 0.15


@dataclass(frozen=True, slots=True)
class Split:
    training: list[LabelledImage]
    validation: list[LabelledImage]
    test: list[LabelledImage]


def split_by_case(
    images: Sequence[LabelledImage],
    fields: Sequence[LabelledImage],
    *,
    validation: Sequence[str],
    test: Sequence[str],
    random: np.random.Generator,
) -> Split:
    """Hold out the named cases and folders, or else some cases at random. A case stays whole across folders.

    Only `fields`, the fully annotated images larger than a crop, are scored. Other images of those cases go unused.
    """
    validation_cases, test_cases = _cases_named(images, validation), _cases_named(images, test)
    if shared := validation_cases & test_cases:
        raise OptionError(f"Case {min(shared)!r} is named for both --validate and --test. Name it once.")
    free = sorted({_case(field) for field in fields if len(field.mitoses_px)} - validation_cases - test_cases)
    random.shuffle(free)
    count = max(round(len(free) * _HELD_OUT_SHARE), 1)
    for cases in (validation_cases, test_cases):
        if not cases:
            cases.update(free[:count])
            del free[:count]
    split = Split(
        [image for image in images if _case(image) not in validation_cases | test_cases],
        [field for field in fields if _case(field) in validation_cases],
        [field for field in fields if _case(field) in test_cases],
    )
    for role, part in (("validation", split.validation), ("test", split.test), ("training", split.training)):
        if not any(len(image.mitoses_px) for image in part):
            raise OptionError(
                f"No mitoses are left for {role}. Training, validation and test each need a case with mitoses, "
                "the last two in fully annotated images larger than a crop. Add cases, or change --validate and --test."
            )
    return split


def _case(image: LabelledImage) -> str:
    """Images of unknown cases may all be of one, so a folder's stay together."""
    return image.case or f"{image.source} (unknown cases)"


def _cases_named(images: Sequence[LabelledImage], names: Sequence[str]) -> set[str]:
    if unknown := set(names) - {name for image in images for name in (image.case, image.source)}:
        raise OptionError(f"{min(unknown)!r} is neither a case nor a folder of the data. Check its spelling.")
    return {_case(image) for image in images if image.case in names or image.source in names}
