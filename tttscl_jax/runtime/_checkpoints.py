"""A folder of Orbax checkpoints, one subfolder per loop, with a manifest that says whose they are."""

from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp
from jax.experimental import multihost_utils

from tttscl_jax.runtime._errors import InputError
from tttscl_jax.runtime._manifest import MANIFEST, claim, read_identity, require_same


class Checkpoints:
    """Saves and restores the state of named loops.

    `identity` is opaque JSON: whatever must be the same for a saved state to be continued.
    """

    def __init__(self, directory: Path, identity: dict[str, Any]) -> None:
        self.directory = directory.resolve()
        self._managers: dict[str, ocp.CheckpointManager] = {}
        is_new = not (self.directory / MANIFEST).exists()
        if jax.process_count() > 1:
            multihost_utils.sync_global_devices("looked for the manifest")
        if not is_new:
            require_same(self.directory, read_identity(self.directory), identity)
        elif jax.process_index() == 0:
            claim(self.directory, identity)

    def save(self, loop: str, step: int, state: Any) -> None:
        """Orbax drops the previous checkpoint only once this one is complete. Raises OSError on failure."""
        arrays = {str(i): leaf for i, leaf in enumerate(jax.tree.leaves(state)) if leaf.size}
        try:
            self._manager(loop).save(step, args=ocp.args.StandardSave(arrays))
        except ValueError as error:  # how TensorStore reports a failed write
            raise OSError(str(error).split(" [")[0]) from error

    def restore(self, loop: str, like: Any) -> tuple[int, Any]:
        """The last saved step and state, placed on the devices as `like` is; else step 0 and `like`."""
        step = self._manager(loop).latest_step()
        if step is None:
            return 0, like
        leaves, structure = jax.tree.flatten(like)
        target = {str(i): leaf for i, leaf in enumerate(leaves) if leaf.size}
        try:
            arrays = self._manager(loop).restore(step, args=ocp.args.StandardRestore(target))
        except (OSError, ValueError) as error:
            raise InputError(
                f"The checkpoint in {self.directory / loop} is damaged. Delete that folder to redo its stage."
            ) from error
        return step, jax.tree.unflatten(structure, [arrays.get(str(i), leaf) for i, leaf in enumerate(leaves)])

    def close(self) -> None:
        for manager in self._managers.values():
            manager.close()

    def _manager(self, loop: str) -> ocp.CheckpointManager:
        if loop not in self._managers:
            options = ocp.CheckpointManagerOptions(
                max_to_keep=1, enable_async_checkpointing=False, cleanup_tmp_directories=True
            )
            self._managers[loop] = ocp.CheckpointManager(self.directory / loop, options=options)
        return self._managers[loop]
