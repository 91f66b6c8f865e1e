"""A model's space as a GIF, drawn between its steps."""

import io
import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from hubbub.core.errors import InputError
from hubbub.simulation.model import Model
from hubbub.simulation.runner import runner_of
from hubbub.view import notebook
from hubbub.view.figures import canvas, spaces
from hubbub.view.scene import Painter

USUAL_FRAMES, MOST_FRAMES = 200, 1000  # after the first; each takes half a megabyte until the end
LAST_FRAME_MS = 1000  # a pause shows where the loop starts again


class Animation:
    """A GIF at `path`, with a frame for each of `steps`. A notebook plays it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.steps: list[int] = []
        self._gif = b""

    def __repr__(self) -> str:
        return f"<Animation of {len(self.steps)} frames in {self.path}>"

    def _repr_html_(self) -> str:
        return notebook.image("gif", self._gif, "The model's space, step by step")


class _Camera:
    def __init__(
        self, model: Model, every: int, most: int, space: object, color_by: str | None
    ) -> None:
        self._model, self._painter = model, Painter(model)
        self._every, self._most, self._space, self._color_by = every, most, space, color_by
        self.frames: dict[int, Image.Image] = {}

    def after_step(self) -> None:
        if self._model.steps % self._every == 0:
            self.shoot()
        # A run of unknown length keeps every second frame, whenever there are too many.
        while len(self.frames) > self._most + 1:
            self._every *= 2
            first = next(iter(self.frames))
            kept = [step for step in self.frames if step == first or step % self._every == 0]
            self.frames = {step: self.frames[step] for step in kept}

    def shoot(self) -> None:
        figure = spaces.draw(self._model, self._painter.paint(self._color_by), self._space)
        figure.set_dpi(100)
        figure.canvas.draw()
        pixels = np.asarray(figure.canvas.buffer_rgba())[..., :3]  # type: ignore[attr-defined]
        frame = Image.fromarray(pixels)
        self.frames[self._model.steps] = frame.quantize(method=Image.Quantize.FASTOCTREE)

    def as_gif(self, fps: float) -> bytes:
        first, *rest = self.frames.values()
        rest = [each if each.size == first.size else each.resize(first.size) for each in rest]
        pause = round(100 / fps) * 10  # a GIF counts in hundredths of a second
        pauses = [pause] * len(rest) + [max(pause, LAST_FRAME_MS)]
        file = io.BytesIO()
        first.save(file, "GIF", save_all=True, append_images=rest, duration=pauses, loop=0)
        return file.getvalue()


@contextmanager
def filming(
    model: Model,
    path: object,
    steps: int | None,
    every: int | None = None,
    fps: float = 10,
    space: object = None,
    color_by: str | None = None,
) -> Iterator[Animation]:
    """Film the run, of about `steps` steps, in this block. One that fails keeps its frames."""
    most = USUAL_FRAMES if every is None else MOST_FRAMES
    if every is None:
        every = max(1, -(-steps // most)) if isinstance(steps, int) else 1
    if not (hasattr(every, "__index__") and every >= 1):
        raise InputError(f"every must be a whole number of steps from 1 up, not {every!r}.")
    if not (isinstance(fps, (int, float, numbers.Real)) and 0.1 <= fps <= 50):
        raise InputError(f"fps must be a number of frames a second from 0.1 to 50, not {fps!r}.")
    animation = Animation(canvas.writable(path, (".gif",)))
    camera, runner = _Camera(model, int(every), most, space, color_by), runner_of(model)
    earlier, runner.before_steps = runner.before_steps, camera.shoot
    runner.watchers.append(watcher := (int(every), camera.after_step))
    try:
        yield animation
        if camera.frames and model.steps not in camera.frames:
            camera.shoot()
    finally:
        runner.before_steps = earlier
        runner.watchers.remove(watcher)
        if camera.frames:
            animation.steps, animation._gif = list(camera.frames), camera.as_gif(float(fps))
            canvas.write(animation.path, animation._gif)
