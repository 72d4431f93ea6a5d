"""The settings of pre-training, for ADAG, the static AVICI and the broad one."""

import dataclasses
import itertools
from typing import Any

from tttscl_jax.models import SIZES
from tttscl_jax.runtime import MAX_SEED, InputError, Validated, require_choice, require_known, setting
from tttscl_jax.simulation import GRAPHS, MECHANISMS, NOISES, RELATIONS
from tttscl_jax.training import AUTO, OPTIMIZERS


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pretraining(Validated):
    """The defaults are ADAG's."""

    model: str = setting(
        "adag",
        "The network to train. `broad` is the one that discover starts from.",
        choices=("adag", "avici", "broad"),
    )
    seed: int = setting(0, "The seed of every random choice.", low=0, high=MAX_SEED)
    train_steps: int = setting(3000, "Steps of training. AVICI's default is 6,000.", low=0, high=10**7)
    batch_size: int = setting(32, "Tables per step, over all devices. AVICI's default is 8.", low=1, high=2**16)
    optimizer: str = setting(AUTO, "Of training. `auto` is the model's usual one.", choices=(AUTO, *OPTIMIZERS))
    learning_rate: float = setting(0.0, "At its peak. Zero keeps the model's usual one.", low=0, high=10)
    preset: str = setting("default", "ADAG: `paper` is the network as published.", choices=("default", "paper"))
    nonlinear: bool = setting(False, "ADAG: each cause acts through a curve of its own, which the domains share.")

    domains: int = setting(70_000, "Tables to simulate. AVICI's default is 20,000.", low=2, high=10**7)
    variables: int = setting(5, "Of each simulated table. AVICI's default is 10.", low=2, high=200)
    rows: int = setting(100, "Of each simulated table. AVICI's default is 200.", low=10, high=10**5)
    edges_per_variable: float = setting(1.0, "In simulated graphs, on average. AVICI's default is 2.", low=0)
    graph: str = setting("erdos_renyi", "The graph family. AVICI takes a list with commas, and by default all.")
    noise: str = setting("gaussian", "The noise's distribution. AVICI takes a list with commas, and by default all.")

    relation: str = setting("order_consistent", "ADAG: what simulated domains share.", choices=RELATIONS)
    graph_seed: int = setting(0, "ADAG: picks the graph that heterogeneous domains share.", low=0, high=MAX_SEED)

    mechanism: str = setting("linear,rff,chebyshev", "AVICI: the mechanisms, as a list with commas.")
    hold_out: str = setting(
        "", "AVICI: combinations to leave out of the mix, such as rff+uniform, with commas between."
    )
    model_size: str = setting("tiny", "AVICI and broad: the size of the network.", choices=SIZES)
    network_input: str = setting("all", "AVICI: whether it also sees pairwise statistics.", choices=("all", "data"))
    precision: str = setting(
        "auto", "AVICI and broad: of training, as in discover.", choices=("auto", "float32", "bfloat16")
    )
    searched_worlds: int = setting(2000, "Broad: worlds to search, for the stacker.", low=4, high=10**5)

    def mix(self) -> list[tuple[str, ...]]:
        """Each (graph, mechanism, noise) that is not held out."""
        parts: dict[str, Any] = {"graph": GRAPHS, "mechanism": MECHANISMS, "noise": NOISES}
        chosen = {part: dict.fromkeys(_words(getattr(self, part), ",")) for part in parts}
        for part, words in chosen.items():
            for word in words or [""]:
                require_choice(part, word, parts[part])
        held = [set(_words(combination, "+")) for combination in _words(self.hold_out, ",")]
        for word in itertools.chain(*held):
            require_choice("Each part of hold_out", word, [*itertools.chain(*chosen.values())])
        if mix := [c for c in itertools.product(*chosen.values()) if not any(h <= set(c) for h in held)]:
            return mix
        raise InputError("hold_out leaves nothing to train on.")


_AVICI_DEFAULTS: dict[str, Any] = {
    "train_steps": 6000,
    "batch_size": 8,
    "domains": 20_000,
    "variables": 10,
    "rows": 200,
    "edges_per_variable": 2.0,
    "graph": ",".join(GRAPHS),
    "noise": ",".join(NOISES),
}
_DEFAULTS = {"adag": {}, "avici": _AVICI_DEFAULTS, "broad": {"train_steps": 11_000, "domains": 100_000}}
_OTHER_MODELS = {
    "adag": {"mechanism", "hold_out", "model_size", "network_input", "precision", "searched_worlds"},
    "avici": {"relation", "graph_seed", "preset", "nonlinear", "searched_worlds"},
    "broad": {
        *("variables", "rows", "edges_per_variable", "graph", "noise"),
        *("relation", "graph_seed", "preset", "nonlinear", "mechanism", "hold_out", "network_input"),
    },
}
_ALWAYS = {"seed", "train_steps", "batch_size", "optimizer", "learning_rate", "preset", "nonlinear"}


def resolve_pretraining(model: str, has_data: bool, **changes: Any) -> Pretraining:
    """Refuses a setting that would have no effect."""
    require_choice("model", model, _OTHER_MODELS)
    require_known(Pretraining, changes)
    if has_data and model != "adag":
        raise InputError("AVICI learns from true graphs, so it trains on simulations. Leave out the data, or use ADAG.")
    if idle := changes.keys() & _OTHER_MODELS[model]:
        raise InputError(f"{min(idle)} is not a setting of {model}. Leave it out.")
    if has_data and (idle := changes.keys() - _ALWAYS):
        raise InputError(f"{min(idle)} describes simulated domains, but data was given. Leave out one of them.")
    lists: dict[str, Any] = {
        name: ",".join(value) for name, value in changes.items() if isinstance(value, list | tuple)
    }
    settings = Pretraining(model=model, **_DEFAULTS[model] | changes | lists)
    if model == "adag":
        require_choice("graph", settings.graph, GRAPHS)
        require_choice("noise", settings.noise, NOISES)
    settings.mix()
    return settings


def _words(text: str, separator: str) -> list[str]:
    return [word.strip() for word in text.split(separator) if word.strip()]
