"""TTT-SCL's settings, and the presets over them."""

import dataclasses
from typing import Any

from tttscl_jax.models import SIZES
from tttscl_jax.runtime import MAX_SEED, InputError, Validated, require_choice, require_known, setting
from tttscl_jax.scoring import MECHANISMS, NOISES, USUAL_SLOTS
from tttscl_jax.search import SEED_GRAPHS
from tttscl_jax.settings._combinations import PRETRAINED, clash_with, warning_of
from tttscl_jax.training import AUTO, OPTIMIZERS

GIVEN = "given"  # the `seed_graph`, or the `pretrained`, of a run that starts from a user's own
BUILT_IN = "builtin"
SCRATCH = "none"
MOST_SEARCHED_PARENTS, MOST_PARENTS = 16, 64  # the second is for a given DAG


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(Validated):
    """The defaults are those of the `default` preset."""

    seed: int = setting(0, "The seed of every random choice.", low=0, high=MAX_SEED)

    mechanism: str = setting("adaptive", "How a variable may depend on its parents.", choices=MECHANISMS)
    noise: str = setting("adaptive", "What its noise may be like.", choices=NOISES)
    max_parents: int = setting(
        16, "The most parents that a variable may have, up to one per 4 rows.", low=1, high=MOST_PARENTS
    )
    penalize: bool = setting(True, "Subtract the complexity penalty from the log-likelihood.")
    edge_penalty: float = setting(2.0, "Lambda: a further cost per edge, in nats.", low=0, high=1e6)

    lags: int = setting(0, "Read the rows as steps in time, with effects that take up to this many.", low=0, high=100)
    hidden_causes: bool = setting(True, "Allow for causes that no column measures.")

    seed_graph: str = setting("pc", "Where the chains start.", choices=(*SEED_GRAPHS, GIVEN))
    kernel: str = setting("order", "Tempered moves over orders, or the paper's edge moves.", choices=("order", "edge"))
    candidates: int = setting(10, "Possible parents per variable at first, under the order kernel.", low=1, high=16)
    chains: int = setting(256, "Parallel chains, counting each temperature's.", low=1, high=2**20)
    sweeps: int = setting(100, "The search's budget, in moves per variable for each chain.", low=1, high=10**8)
    temperature: float = setting(1.0, "Divides the score of the coldest chains.", low=1e-3, high=1e6)
    kept_graphs: int = setting(200, "K: the most distinct graphs to synthesise data from.", low=1, high=10**5)
    bootstrap: int = setting(0, "Search again on this many resamples, for each edge's stability.", low=0, high=10**4)

    network: bool = setting(True, "Train a network. Without it, the search's ensemble is the answer.")
    pretrained: str = setting(
        BUILT_IN, "Where the network starts: builtin, none for scratch, or the folder of `pretrain --model=broad`."
    )
    synthesis: str = setting(
        "fitted", "Fresh data with fitted noise, or K fixed sets with normal noise.", choices=("fitted", "paper")
    )
    network_input: str = setting(
        "all", "Whether the network also sees statistics and the search's findings.", choices=("all", "data")
    )
    model_size: str = setting("tiny", "The size of the AVICI network.", choices=SIZES)
    widening: int = setting(1, "Multiplies a pre-trained network's hidden units, for its steps.", low=1, high=64)
    synthetic_rows: int = setting(200, "Of each data set that a network from scratch reads.", low=10, high=512)
    train_steps: int = setting(16, "Steps of training. From scratch, the default is 250.", low=0, high=10**7)
    batch_size: int = setting(8, "Synthetic data sets per step, over all devices.", low=1, high=2**16)
    optimizer: str = setting(AUTO, "Of training. `auto` is the network's usual one.", choices=(AUTO, *OPTIMIZERS))
    learning_rate: float = setting(0.0, "At its peak. Zero keeps the network's usual one.", low=0, high=10)
    precision: str = setting(
        "auto",
        "Of training. `auto` is bfloat16 on an accelerator that has it.",
        choices=("auto", "float32", "bfloat16"),
    )


PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "large": {
        "candidates": 12,
        "chains": 2048,
        "sweeps": 400,
        "kept_graphs": 1000,
        "widening": 4,
        "train_steps": 128,
        "batch_size": 64,
    },
    "paper": {
        "mechanism": "nonlinear",
        "noise": "gaussian",
        "edge_penalty": 1.0,
        "hidden_causes": False,
        "seed_graph": "notears",
        "kernel": "edge",
        "chains": 64,
        "sweeps": 800,
        "pretrained": SCRATCH,
        "synthesis": "paper",
        "network_input": "data",
        "model_size": "published",
        "train_steps": 5000,
    },
}
# What a preset changes when the network starts from scratch.
_FROM_SCRATCH: dict[str, dict[str, Any]] = {
    "default": {"train_steps": 250},
    "large": {"model_size": "medium", "widening": 1, "train_steps": 4000},
    "paper": {},
}


def resolve(preset: str, **changes: Any) -> Settings:
    return resolve_start(preset, changes, frozenset(), None)[0]


def resolve_start(
    preset: str, changes: dict[str, Any], obstacles: frozenset[str], own_size: str | None
) -> tuple[Settings, frozenset[str], list[str]]:
    """The settings; the `obstacles`, with those that the settings add; and any warning.

    The network starts from scratch if a pre-trained one cannot serve, unless the user asked for one.
    `own_size` is that of the user's own.
    """
    require_choice("preset", preset, PRESETS)
    require_known(Settings, changes)
    if (PRESETS[preset] | changes).get("kernel") == "edge":  # every one of its moves pays for every slot
        changes = {"max_parents": USUAL_SLOTS} | changes
    presumed = Settings(model_size=own_size) if own_size else Settings()
    settings = dataclasses.replace(presumed, **PRESETS[preset] | changes)
    obstacles |= {f"{name}={getattr(settings, name)}" for name in ("kernel", "synthesis", "network_input")}
    obstacles |= {"another model_size"} if settings.model_size != presumed.model_size else set()
    obstacles |= {"another synthetic_rows"} if settings.synthetic_rows != presumed.synthetic_rows else set()

    clash = None if settings.pretrained == SCRATCH else clash_with(PRETRAINED, obstacles)
    if clash and "pretrained" in changes:
        raise InputError(f"{clash.feature} cannot be used with {clash.obstacle}. Leave out one of them.")
    warnings = [warning_of(clash)] if clash and clash.loss and settings.network else []
    if clash or settings.pretrained == SCRATCH:
        settings = dataclasses.replace(
            Settings(**PRESETS[preset] | _FROM_SCRATCH[preset] | changes), pretrained=SCRATCH
        )
        if settings.widening > 1:
            raise InputError("widening is for a pre-trained network. From scratch, choose a model_size.")
    return settings, obstacles, warnings
