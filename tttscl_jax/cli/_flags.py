"""absl flags, derived from the settings' dataclasses."""

import dataclasses
from pathlib import Path
from typing import Any

from absl import flags

from tttscl_jax.runtime._errors import InputError

_DEFINE: dict[type, Any] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}


def define_settings(settings: type, values: flags.FlagValues) -> None:
    for field in dataclasses.fields(settings):
        default: Any = field.default
        description, choices = field.metadata["description"], field.metadata["choices"]
        if choices:
            flags.DEFINE_enum(field.name, default, choices, description, flag_values=values)
        else:
            _DEFINE[type(default)](field.name, default, description, flag_values=values)


def given_settings(settings: type, values: flags.FlagValues) -> dict[str, Any]:
    """Only the flags that the user passed, so that a preset decides the rest."""
    return {f.name: values[f.name].value for f in dataclasses.fields(settings) if values[f.name].present}


def required_path(values: flags.FlagValues, name: str) -> Path:
    if not (text := values[name].value):
        raise InputError(f"--{name} is required: {values[name].help}")
    return Path(text).expanduser()


def optional_path(values: flags.FlagValues, name: str) -> Path | None:
    return required_path(values, name) if values[name].present else None
