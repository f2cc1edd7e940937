"""The entries of a response's `input_transformations`."""

from msgspec import Struct

PREFIX_MISMATCH = "prefix_binding_mismatch"
DROPPED = "thinking_dropped"
ALLOWED = "thinking_mismatch_allowed"
MODEL_MISMATCH = "model_binding_mismatch"
OTHER_BINDINGS = (MODEL_MISMATCH, "organization_binding_mismatch", "end_user_binding_mismatch")


class Transformation(Struct, frozen=True, gc=False):
    """One item of `input_transformations`. Values that we don't know are kept."""

    type: str = ""
    reason: str = ""
    path: str = ""
