"""The last two stages of TTT-SCL: synthesise data from the kept graphs, and train AVICI on it."""

import dataclasses
import functools
import os
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.sharding import Mesh
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.special import expit, logit

from tttscl_jax.methods._data import Data
from tttscl_jax.methods._settings import Settings
from tttscl_jax.models._avici import AVICI, SIZES, Execution, Size, activation_bytes, training_flops
from tttscl_jax.models._pairs import PAIR_STATISTICS, intervention_statistics, pair_statistics
from tttscl_jax.runtime._job import Job
from tttscl_jax.runtime._mesh import chunked_map, device_memory, platform, replicate, sharded_map
from tttscl_jax.scoring import SIM, Stats, sample
from tttscl_jax.scoring._families import fit_graphs
from tttscl_jax.scoring._score import take
from tttscl_jax.scoring._sim import with_unit_noise
from tttscl_jax.search._findings import Findings
from tttscl_jax.search._seeds import host_rng
from tttscl_jax.simulation._forward import standardize
from tttscl_jax.training._loop import Schedule, train
from tttscl_jax.training._losses import edge_loss

_ROWS = 200  # per synthetic data set, as AVICI was published
_ATTENDED_ROWS = 16  # beside statistics of all the rows, the tiny transformer reads just these
_REGIME_ROWS = 2048
_SUBSAMPLES = 32  # of the user's table, over which the network's answer is averaged
_MEASUREMENT_ERROR = 0.7  # the most, in standard deviations
_HIDDEN_LOADING = 0.25  # of a hidden common cause, on half the variables
_RAREST = 0.01  # the least share of the corpus in which an edge counts as seen
_LEARNING_RATE, _DUAL_RATE = 3e-3, 0.02
_CPU_BYTES = 1 << 30  # a CPU is no faster on a large batch, so it takes what a laptop can spare
_CPU_FLOPS_PER_CORE = 4e10  # only for a first estimate, which the training loop's own then replaces


class Corpus(NamedTuple):
    """The training set. Each field has one entry per graph."""

    graphs: Any
    log_weights: Any  # None if all are equally likely
    source: Any  # a SIM to sample from, or a fixed table


class Lessons(NamedTuple):
    """Everything that the objective draws on."""

    corpus: Corpus
    prior: Any  # the log-odds that a paired network corrects
    regimes: Any = None  # rows of the user's interventions, to repeat in the synthetic data


@dataclasses.dataclass(frozen=True)
class Network:
    """Everything about the model and its inputs that is fixed at compile time."""

    size: Size
    execution: Execution
    is_paired: bool
    rows: int
    levels: tuple[int, ...] = ()  # of each variable, if any is categorical
    is_interventional: bool = False

    @property
    def attended_rows(self) -> int:
        return min(self.rows, _ATTENDED_ROWS * (self.size.blocks // 2) ** 2) if self.is_paired else self.rows

    def example_bytes(self, variables: int) -> int:
        remat = self.execution.rematerialize
        statistics = 16 * self.rows * variables**2 * self.is_paired
        return statistics + activation_bytes(
            self.size, self.attended_rows, variables, rematerialize=remat, paired=self.is_paired
        )

    def build(self, key: PRNGKeyArray) -> AVICI:
        features = (PAIR_STATISTICS + 2 * self.is_interventional) * self.is_paired
        return AVICI(self.size, self.execution, features, max(self.levels, default=0), rngs=nnx.Rngs(key))

    def logits(
        self, parameters: Any, x: Float[Array, "n d"], prior: Any, flags: Any = None, key: PRNGKeyArray | None = None
    ) -> Array:
        """With `is_paired`, the network's output is a correction to `prior`, the search's log-odds."""
        model = nnx.merge(nnx.graphdef(nnx.eval_shape(lambda: self.build(jax.random.key(0)))), parameters)
        cells = jnp.stack([standardize(x), jnp.zeros_like(x) if flags is None else flags], -1)
        if self.levels:
            is_categorical = np.array(self.levels) > 0
            classes = jax.nn.one_hot(x.astype(int), max(self.levels)) * is_categorical[:, None]
            cells = jnp.concatenate([cells.at[..., 0].multiply(~is_categorical), classes], -1)
        if not self.is_paired:
            return model(cells, None, key)
        pairs = pair_statistics(x)
        if flags is not None:
            pairs = jnp.concatenate([pairs, intervention_statistics(x, flags)], -1)
        return prior + model(cells[: self.attended_rows], pairs, key)

    def __call__(self, parameters: Any, lessons: Lessons, key: Array) -> tuple[Array, Array]:
        """The training objective, on one data set drawn from the corpus."""
        (corpus, prior, regimes), (graph_key, table_key, error_key, dropout_key) = lessons, jax.random.split(key, 4)
        if corpus.log_weights is None:
            graph, _, x = take(corpus, jax.random.randint(graph_key, (), 0, len(corpus.graphs)))
        else:
            graph, _, x = take(corpus, jax.random.categorical(graph_key, corpus.log_weights))
        if isinstance(x, SIM):
            if regimes is not None:
                regimes = jax.random.choice(jax.random.fold_in(table_key, 1), regimes, (self.rows,))
            exact = sample(table_key, x, self.rows, interventions=regimes)
            x = jnp.where(np.array(self.levels or 0) > 0, exact, _mismeasure(error_key, exact))
        flags = None if regimes is None else ~jnp.isnan(regimes[: self.rows])
        return edge_loss(self.logits(parameters, x, prior, flags, dropout_key), graph)


def plan(mesh: Mesh, settings: Settings, rows: int, variables: int) -> tuple[Network, Schedule]:
    """Fits the settings to the devices."""
    device, size, is_paired = mesh.local_devices[0], SIZES[settings.model_size], settings.network_input == "all"
    is_ampere = device.platform == "gpu" and "NVIDIA" in device.device_kind and float(device.compute_capability) >= 8
    automatic = "bfloat16" if is_ampere or device.platform == "tpu" else "float32"
    dtype = automatic if settings.precision == "auto" else settings.precision
    execution = Execution(dtype, fused_attention=is_ampere and dtype == "bfloat16" and size.head_width >= 32)
    network = Network(size, execution, is_paired, min(rows, _ROWS))

    budget = min(device_memory(mesh) // 2, _CPU_BYTES) if device.platform == "cpu" else device_memory(mesh) // 2
    if network.example_bytes(variables) > budget and size.blocks > 2:
        network = dataclasses.replace(network, execution=dataclasses.replace(execution, rematerialize=True))
    at_once = max(1, budget // network.example_bytes(variables))
    optimizer = "lamb" if settings.model_size == "published" else "adam"
    return network, Schedule(settings.train_steps, settings.batch_size, _LEARNING_RATE, optimizer, _DUAL_RATE, at_once)


def announce_cost(job: Job, settings: Settings, rows: int, variables: int) -> None:
    """Says, before the search, if training on this CPU would take a long time."""
    network, _ = plan(job.mesh, settings, rows, variables)
    flops = training_flops(network.size, network.attended_rows, variables) * settings.batch_size * settings.train_steps
    hours = flops / (_CPU_FLOPS_PER_CORE * (os.cpu_count() or 1) * jax.process_count()) / 3600
    if platform(job.mesh) == "cpu" and hours > 0.25:
        job.warn(
            f"Estimated training time on this CPU: {hours:.1f} hours. Use a GPU, or lower model_size or train_steps."
        )


def learn(job: Job, key: PRNGKeyArray, settings: Settings, findings: Findings, stats: Stats, data: Data) -> np.ndarray:
    """Edge probabilities for the table, from a network trained on the findings' graphs."""
    synthesis_key, training_key = jax.random.split(key)
    with job.stage("synthesis"):
        corpus = synthesize(job.mesh, synthesis_key, settings, findings, stats, data)
    return train_and_predict(job, training_key, settings, corpus, findings.ensemble, data)


def synthesize(
    mesh: Mesh, key: PRNGKeyArray, settings: Settings, findings: Findings, stats: Stats, data: Data
) -> Corpus:
    source: Any = fit_graphs(mesh, stats, findings.graphs)
    if settings.synthesis == "paper":
        rows = min(len(data.x), _ROWS)
        source = _fixed_tables(jax.random.split(key, len(findings.graphs)), source, rows, data.regimes(rows))
    corpus = jax.device_get(Corpus(findings.graphs, np.log(findings.weights), source))
    # Padding to K, with graphs that are never drawn, lets every table of a shape share one compiled program.
    padded = take(corpus, np.arange(settings.kept_graphs) % len(findings.graphs))
    padded.log_weights[len(findings.graphs) :] = -np.inf
    return padded


def train_and_predict(
    job: Job, key: PRNGKeyArray, settings: Settings, corpus: Corpus, ensemble: np.ndarray, data: Data
) -> np.ndarray:
    init_key, train_key, rows_key = jax.random.split(key, 3)
    network, schedule = plan(job.mesh, settings, *data.x.shape)
    network = dataclasses.replace(network, levels=data.levels, is_interventional=data.intervened is not None)
    frequency = np.tensordot(np.exp(corpus.log_weights), corpus.graphs, 1)
    prior = logit(np.clip(frequency, _RAREST, 1 - _RAREST)).astype(np.float32)
    with job.stage("training"):
        lessons = replicate(Lessons(corpus, prior, data.regimes(_REGIME_ROWS)), job.mesh)
        state = train(job, train_key, network, init_parameters(network, init_key), lessons, schedule)
    with job.stage("prediction"):
        rng = host_rng(rows_key)
        rows = np.stack([rng.choice(len(data.x), network.rows, replace=False) for _ in range(_SUBSAMPLES)])
        tables, flags = take((data.x, data.intervened), rows)
        logits = np.asarray(
            predict(job.mesh, network, schedule.examples_at_once, state.parameters, tables, prior, flags), float
        )
    if not np.isfinite(logits).all():
        raise FloatingPointError("Training diverged. Try another seed, precision float32, or no network.")
    if not network.is_paired:
        return expit(logits).mean(0)
    # Training only ever pushed down an edge that the corpus lacks, which says nothing about the table.
    return _correct(ensemble, np.where(frequency > _RAREST, logits.mean(0) - prior, 0))


def _correct(ensemble: np.ndarray, log_factors: np.ndarray) -> np.ndarray:
    """Reweights each pair's three outcomes: this edge, its reverse, or neither."""
    weights = ensemble * np.exp(np.clip(log_factors, -30, 30))
    return weights / (np.maximum(1 - ensemble - ensemble.T, 0) + weights + weights.T)


@functools.partial(jax.jit, static_argnames="network")
def init_parameters(network: Network, key: Array) -> Any:
    return nnx.to_pure_dict(nnx.state(network.build(key)))


@functools.partial(jax.jit, static_argnames=("mesh", "network", "at_once"))
def predict(
    mesh: Mesh, network: Network, at_once: int | None, parameters: Any, tables: Array, prior: Any, flags: Any = None
) -> Array:
    def one(shared: tuple, table: tuple) -> Array:
        return network.logits(shared[0], table[0], shared[1], table[1])

    return sharded_map(one, (parameters, prior), (tables, flags), mesh, at_once)


def _mismeasure(key: PRNGKeyArray, x: Float[Array, "n d"]) -> Float[Array, "n d"]:
    """Real tables have measurement error and hidden causes. The score's model has neither, so this is
    what the network can learn that the search does not know."""
    keys, (n, d) = jax.random.split(key, 2), x.shape
    # Few calls, because each draw is a loop to compile.
    (sizes, is_affected), draws = jax.random.uniform(keys[0], (2, d)), jax.random.normal(keys[1], (n + 1, d + 1))
    errors, hidden, loadings = draws[1:, 1:], draws[1:, :1], draws[0, 1:] * (is_affected < 0.5)
    return standardize(x) + _MEASUREMENT_ERROR * sizes * errors + _HIDDEN_LOADING * loadings * hidden


@functools.partial(jax.jit, static_argnames="rows")
def _fixed_tables(keys: Array, sims: SIM, rows: int, regimes: Any) -> Array:
    return chunked_map(
        lambda item: sample(item[0], with_unit_noise(item[1]), rows, interventions=regimes), (keys, sims), 256
    )
