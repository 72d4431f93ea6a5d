"""python -m benchmarks.learning: does a plain AVICI learn from data alone, and only from true labels?"""

import jax
import numpy as np
from absl import app, flags
from sklearn.metrics import roc_auc_score

from benchmarks.common import hardware
from tttscl_jax.methods._network import Corpus, Lessons, init_parameters, plan, predict
from tttscl_jax.methods._settings import Settings
from tttscl_jax.runtime._job import Job
from tttscl_jax.runtime._mesh import replicate
from tttscl_jax.simulation import Simulation, simulate
from tttscl_jax.training._loop import train

STEPS = flags.DEFINE_integer("steps", 3000, "Steps of training.")
MODEL_SIZE = flags.DEFINE_string("model_size", "small", "The size of the network.")
_SIMULATION = Simulation(noise="uniform", variables=5, rows=50, edges_per_variable=1.0)
_TRAINING_SETS, _TEST_SETS = 20_000, 500


def main(_: list[str]) -> None:
    keys, job = jax.random.split(jax.random.key(0), _TRAINING_SETS + _TEST_SETS), Job(progress=True)
    tables, graphs = jax.device_get(jax.vmap(lambda key: simulate(key, _SIMULATION))(keys))
    settings = Settings(network_input="data", model_size=MODEL_SIZE.value, train_steps=STEPS.value)
    network, schedule = plan(job.mesh, settings, *tables.shape[1:])
    known, pairs = graphs[_TEST_SETS:], ~np.eye(_SIMULATION.variables, dtype=bool)
    print(hardware())
    for name, labels in {"true": known, "shuffled": np.random.default_rng(0).permutation(known)}.items():
        data = replicate(Lessons(Corpus(labels, None, tables[_TEST_SETS:]), None), job.mesh)
        with job.stage(name):
            state = train(job, keys[0], network, init_parameters(network, keys[1]), data, schedule)
        logits = np.asarray(predict(job.mesh, network, 50, state.parameters, tables[:_TEST_SETS], None))
        auroc = 100 * roc_auc_score(graphs[:_TEST_SETS, pairs].ravel(), logits[:, pairs].ravel())
        print(f"{name} labels: AUROC {auroc:.1f} on unseen graphs, after {job.seconds[name].run:.0f} s of training")


if __name__ == "__main__":
    app.run(main)
