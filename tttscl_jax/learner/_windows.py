"""The sets of variables that the pre-trained network reads. Its cost grows as the square of their number."""

import numpy as np
from jaxtyping import Float, Int

from tttscl_jax.scoring import standard_width

WHOLE = 48  # a table of up to this many variables is read at once
WINDOW = 20  # and a wider one in neighbourhoods of this many, as wide as the worlds that the network knows
_WORTH_READING = 0.3  # a link's probability
_VARIABLES_PER_WINDOW = 8  # at least, which bounds their number


def windows_over(p: Float[np.ndarray, "d d"]) -> Int[np.ndarray, "k w"]:
    """Each grows from the likeliest link that none holds yet, by the variable with most such links into it."""
    d = len(p)
    if d <= WHOLE:
        return np.arange(d)[None]
    links = p + p.T
    unread = np.where(links > _WORTH_READING, links, 0)
    windows: list[list[int]] = []
    while not windows or (unread.any() and len(windows) < d // _VARIABLES_PER_WINDOW):
        members = [int(unread.sum(0).argmax())]
        while len(members) < WINDOW:
            appeal = (unread[members] + 0.1 * links[members]).sum(0) + 1e-3 * unread.sum(0)
            appeal[members] = -1
            members.append(int(appeal.argmax()))
        unread[np.ix_(members, members)] = 0
        windows.append(sorted(members))
    return np.array(windows)


def read_width(variables: int) -> int:
    return standard_width(variables) if variables <= WHOLE else WINDOW
