"""`tttscl effect`."""

import json
import logging

from absl import flags

from tttscl_jax.cli._flags import optional_path, required_path
from tttscl_jax.cli._where import where_of
from tttscl_jax.result import Result
from tttscl_jax.runtime import InputError, logger

_ASKED = ("cause", "effect", "values", "label", "is_direct")
_FOUND = ("mean", "probability", "rows", "adjusted_for", "adjustment_set", "warnings")


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("result", None, "A folder that `tttscl discover` wrote.", flag_values=values)
    flags.DEFINE_string("data", None, "The table that it came from, if that has moved.", flag_values=values)
    flags.DEFINE_string("cause", None, "The variable to move.", flag_values=values)
    flags.DEFINE_string("effect", None, "The variable to follow.", flag_values=values)
    flags.DEFINE_list("values", None, "The cause before and after. By default, its quartiles.", flag_values=values)
    flags.DEFINE_string("label", None, "Of a categorical effect, whose probability to follow.", flag_values=values)
    flags.DEFINE_multi_string("where", [], "The rows to ask about, as in arm=1,age>=60.", flag_values=values)
    flags.DEFINE_bool("direct", False, "Hold every other variable as it is.", flag_values=values)
    flags.DEFINE_bool("curve", False, "Give the effect's mean at each of any number of values.", flag_values=values)
    flags.DEFINE_integer("steps", None, "With lags, how many steps to follow the effect for.", flag_values=values)
    flags.DEFINE_integer("lag", 0, "With lags and --curve, how many steps later to look.", flag_values=values)
    flags.DEFINE_float("level", 0.9, "The share of the draws that an interval holds.", flag_values=values)
    flags.DEFINE_bool("json", False, "Print JSON.", flag_values=values)


def run(values: flags.FlagValues) -> None:
    folder = required_path(values, "result")
    for name in ("cause", "effect"):
        if values[name].value is None:
            raise InputError(f"--{name} is required: {values[name].help}")
    for name in ("direct", "steps") if values.curve else ("lag",):
        if values[name].present:
            raise InputError(f"--{name} {'cannot go with' if values.curve else 'needs'} --curve.")
    result = Result.load(folder, data=optional_path(values, "data"))
    (_curve if values.curve else _effect)(result, values)


def _curve(result: Result, values: flags.FlagValues) -> None:
    keywords = {"label": values.label, "level": values.level, "lag": values.lag, "where": where_of(values.where)}
    curve = result.dose_response(values.cause, values.effect, values.values, **keywords)
    rows = curve.rename_axis("value").reset_index()
    print(rows.to_json(orient="records") if values.json else curve.to_string(float_format="{:.4g}".format))


def _effect(result: Result, values: flags.FlagValues) -> None:
    logger.setLevel(logging.ERROR)  # the answer holds its warnings
    keywords = {"label": values.label, "direct": values.direct, "steps": values.steps, "where": where_of(values.where)}
    found = result.effect(values.cause, values.effect, values.values, **keywords)
    over_time = found.over_time(values.level)
    if values.json:
        record = {name: getattr(found, name) for name in _ASKED + _FOUND}
        record |= {"where": values.where, "level": values.level, "interval": found.interval(values.level)}
        asked = found.as_asked
        record["as_asked"] = asked and {"mean": asked.mean, "interval": asked.interval(values.level)}
        print(json.dumps(record | {"over_time": over_time.to_dict("records")}))
    else:
        print(found.describe(values.level))
        if len(over_time) > 1:
            print(over_time.to_string(float_format="{:.4g}".format))
