"""Keeping OpenVINO and NNCF from sending usage statistics."""

import sys


def block_telemetry() -> None:
    """Make the statistics package fail to import. Both libraries then use a stub that sends nothing.

    Their own opt-out is a file in the user's home folder, which is not ours to write.
    """
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
