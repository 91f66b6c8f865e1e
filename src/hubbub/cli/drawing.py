"""`hubbub run --plot` and `--animate`. Matplotlib is loaded only if one is given."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from hubbub.core.errors import InputError
from hubbub.core.fields import schema_of
from hubbub.simulation.model import Model
from hubbub.simulation.runner import runner_of


@contextmanager
def drawing(
    model: Model, steps: int | None, plot: str | None, animate: str | None
) -> Iterator[dict[str, str]]:
    """Draw the run in this block, and then name the files that were written.

    What can be refused before the run is.
    """
    written: dict[str, str] = {}
    if plot is None and animate is None:
        yield written
        return
    from hubbub.view.figures import animation, canvas

    if plot is not None and not schema_of(model).metrics:
        name = type(model).__name__
        raise InputError(f"{name} has no metric for --plot to draw. Mark one with @hb.metric.")
    file = None if plot is None else canvas.writable(plot, canvas.PICTURES)
    with nullcontext() if animate is None else animation.filming(model, animate, steps) as film:
        yield written
    if film and film.steps:
        written["animation"] = str(film.path)
    if file and runner_of(model).collector.last_metrics():
        canvas.save(Model.results_so_far(model).plot(), file)
        written["plot"] = str(file)
