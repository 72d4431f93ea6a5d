"""The pre-trained network that a run starts from: the package's own, or the user's."""

import functools
import os
from typing import Any

from tttscl_jax.api._stored_model import Pretrained
from tttscl_jax.learner import BUILT_IN_FOLDER, STACKER
from tttscl_jax.runtime import InputError, local_path
from tttscl_jax.settings import BUILT_IN, GIVEN, SCRATCH, Broad


def own_network(keywords: dict[str, Any]) -> Broad | None:
    """The user's own, if `pretrained` holds one. The setting then says so."""
    given = keywords.get("pretrained", BUILT_IN)
    word = SCRATCH if given is None or given is False else str(given).lower()
    if word in (BUILT_IN, SCRATCH):
        keywords.update({"pretrained": word} if "pretrained" in keywords else {})
        return None
    if not isinstance(given, Pretrained):
        if not isinstance(given, str | os.PathLike) or not os.path.isdir(local_path(given)):
            raise InputError(f"pretrained must be {BUILT_IN}, {SCRATCH}, or a model or its folder, not {given!r}.")
        given = Pretrained.load(given)
    if given.model != "broad":
        raise InputError(f"pretrained takes a model from `pretrain --model=broad`, and this one is {given.model}.")
    keywords["pretrained"] = GIVEN
    return _as_part(given)


@functools.cache
def built_in_network() -> Broad:
    return _as_part(Pretrained.load(BUILT_IN_FOLDER))


def _as_part(model: Pretrained) -> Broad:
    return Broad(model._settings.model_size, model._trained["network"], model._trained.get(STACKER))
